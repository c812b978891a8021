/* Callbacks of a cancellation manager, and the functions that it stops. */
#include <pthread.h>
#include <unistd.h>

#include "eager.h"
#include "wire.h"

static TFE_CancellationManager* manager;
static int calls[4];
static bool was_cancelling, was_cancelled;

static void count_call(void* counter) {
  ++*(int*)counter;
  was_cancelling = TFE_CancellationManagerIsCancelling(manager);
  was_cancelled = TFE_CancellationManagerIsCancelled(manager);
}

static void count_only(void* counter) { ++*(int*)counter; }

static void callbacks(void) {
  manager = TFE_NewCancellationManager();
  TFE_CancellationToken tokens[4];
  for (int i = 0; i < 4; i++) tokens[i] = TFE_CancellationManagerGetToken(manager);
  for (int i = 0; i < 3; i++) {
    TFE_CancelCallback callback = {count_call, calls + i};
    printf("registered %d\n", TFE_CancellationManagerRegisterCallback(manager, tokens[i], &callback, "c"));
  }
  printf("withdrawn %d\n", TFE_CancellationManagerDeregisterCallback(manager, tokens[1]));
  printf("withdrawn %d\n", TFE_CancellationManagerTryDeregisterCallback(manager, tokens[2]));
  printf("cancelled at first %d\n", TFE_CancellationManagerIsCancelled(manager));
  TFE_CancellationManagerStartCancel(manager);
  TFE_CancellationManagerStartCancel(manager);
  printf("in the callback: cancelling %d, cancelled %d\n", was_cancelling, was_cancelled);
  printf("afterwards: cancelling %d, cancelled %d\n", TFE_CancellationManagerIsCancelling(manager),
         TFE_CancellationManagerIsCancelled(manager));
  TFE_CancelCallback late = {count_only, calls + 3};
  printf("registered late %d\n", TFE_CancellationManagerRegisterCallback(manager, tokens[3], &late, "c"));
  printf("withdrawn late %d\n", TFE_CancellationManagerDeregisterCallback(manager, tokens[0]));
  printf("withdrawn late %d\n", TFE_CancellationManagerTryDeregisterCallback(manager, tokens[0]));
  TFE_DeleteCancellationManager(manager);
  printf("calls %d %d %d %d\n", calls[0], calls[1], calls[2], calls[3]);

  manager = TFE_NewCancellationManager();
  TFE_CancellationManagerRegisterCallback(manager, TFE_CancellationManagerGetToken(manager), &late, "c");
  TFE_DeleteCancellationManager(manager);
  TFE_DeleteCancellationManager(NULL);
  printf("calls on deletion %d\n", calls[3]);
}

static TFE_Op* managed(TFE_Op* op) {
  TFE_OpSetCancellationManager(op, manager, status);
  return op;
}

/* The result is the same whether the function has blocked by then or has not started. */
static void* cancel_soon(void* unused) {
  usleep(200000);
  TFE_CancellationManagerStartCancel(manager);
  return NULL;
}

int main(void) {
  start();
  callbacks();
  Bytes inputs = JOIN(node_input("x"), node_input("n"), node_input("n"), node_input("n"));
  Bytes attrs = JOIN(float_attr("T"), node_attr("merge_op", text_field(2, "Add")),
                     node_attr("final_op", text_field(2, "Id")),
                     node_attr("Nordering_token", number_field(3, 0)));
  Bytes arguments = JOIN(input_arg("x", TF_FLOAT), input_arg("n", TF_INT32), output_arg(TF_FLOAT));
  Bytes body = node("sum", "CollectiveReduceV2", JOIN(inputs, attrs));
  add_function(context, function_def("waits", arguments, body, "sum:data:0"), status);
  add_function(context, with_itself("square", "Mul"), status);
  manager = TFE_NewCancellationManager();
  show_run("not cancelled", managed(OP("square", real(3))));
  pthread_t canceller;
  pthread_create(&canceller, NULL, cancel_soon, NULL);
  show_run("blocked", managed(OP("waits", real(3), integer(2))));
  pthread_join(canceller, NULL);
  show_run("not yet started", managed(OP("square", real(3))));
  show_run("with no manager", OP("square", real(3)));
  finish();
}
