/* Calls from many threads. The first call comes from one that ends before the others start. */
#include <pthread.h>

#include "eager.h"
#include "wire.h"

enum { THREADS = 6, ROUNDS = 100 };

static Handle shared, total;
static pthread_barrier_t barrier;

static void* open_context(void* unused) {
  start();
  add_function(context, with_itself("square", "Mul"), status);
  shared = real(1);
  total = variable(CPU0, "total");
  run(OP("AssignVariableOp", total, shared));
  TF_DeleteStatus(status);
  return NULL;
}

static bool is_async(void) {
  TFE_Executor* executor = TFE_ContextGetExecutorForThread(context);
  bool answer = TFE_ExecutorIsAsync(executor);
  TFE_DeleteExecutor(executor);
  return answer;
}

typedef struct Work {
  int number;
  bool had_defaults, kept_settings;
  float sum;
  Handle last;
} Work;

static void* work(void* argument) {
  Work* own = (Work*)argument;
  status = TF_NewStatus();
  own->had_defaults =
      !is_async() && TFE_ContextGetDevicePlacementPolicy(context) == TFE_DEVICE_PLACEMENT_SILENT;
  TFE_ContextDevicePlacementPolicy policy = (TFE_ContextDevicePlacementPolicy)(own->number % 4);
  TFE_Executor* original = TFE_ContextGetExecutorForThread(context);
  TFE_Executor* executor = TFE_NewExecutor(own->number % 2, true, 0);
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, policy);
  TFE_ContextSetExecutorForThread(context, executor);
  pthread_barrier_wait(&barrier);
  for (int i = 0; i < ROUNDS; i++) {
    Handle x = real(own->number), sum = run(OP("AddV2", x, shared));
    own->sum += take_real(run(OP("square", sum)));
    run(OP("AssignAddVariableOp", total, shared));
    TFE_DeleteTensorHandle(x);
    TFE_DeleteTensorHandle(own->last);
    own->last = sum;
  }
  TFE_ExecutorWaitForAllPendingNodes(executor, status);
  CHECK_OK(status);
  own->kept_settings =
      is_async() == own->number % 2 && TFE_ContextGetDevicePlacementPolicy(context) == policy;
  TFE_ContextSetExecutorForThread(context, original);
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_SILENT);
  TFE_DeleteExecutor(original);
  TFE_DeleteExecutor(executor);
  TF_DeleteStatus(status);
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  pthread_create(threads, NULL, open_context, NULL);
  pthread_join(threads[0], NULL);
  status = TF_NewStatus();
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (int wave = 0; wave < 2; wave++) {
    Work works[THREADS] = {{0}};
    for (int i = 0; i < THREADS; i++) {
      works[i].number = i;
      pthread_create(threads + i, NULL, work, works + i);
    }
    for (int i = 0; i < THREADS; i++) {
      pthread_join(threads[i], NULL);
      printf("thread %d: had the defaults %d, kept its settings %d, sum %g, last %g\n", i,
             works[i].had_defaults, works[i].kept_settings, works[i].sum, take_real(works[i].last));
    }
    show_run("total", reading(total));
  }
  printf("here: async %d, policy %d\n", is_async(), TFE_ContextGetDevicePlacementPolicy(context));
  finish();
}
