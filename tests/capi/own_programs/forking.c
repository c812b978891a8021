/* A child of fork can use the library, whichever thread made it. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "eager.h"

static Handle x;

static void* compute(void* unused) {
  status = TF_NewStatus();
  CHECK(take_real(run(OP("Mul", x, x))) == 9);
  return NULL;
}

static void on_a_thread(void* (*work)(void*)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}

static void* compute_in_a_child(void* unused) {
  pid_t child = fork();
  if (!child) {
    alarm(60);
    compute(NULL);
    on_a_thread(compute);
    _exit(0);
  }
  int outcome;
  CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
  return NULL;
}

int main(void) {
  for (int is_async = 0; is_async < 2; is_async++) {
    context = two_cpus(is_async, TFE_DEVICE_PLACEMENT_SILENT);
    x = real(3);
    compute(NULL);
    compute_in_a_child(NULL);
    /* This thread has never called the library. */
    on_a_thread(compute_in_a_child);
    compute(NULL);
    TFE_DeleteContext(context);
  }
  puts("passed");
}
