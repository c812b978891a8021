/* Ops that run at once or in a queue, and what an error does to each. */
#include "eager.h"

static void wait_for(const char* label, TFE_Executor* executor) {
  TFE_ExecutorWaitForAllPendingNodes(executor, status);
  show_code(label, status);
}

static void after_an_error(TFE_Executor* executor) {
  Handle m = matrix(2, 2), tall = matrix(3, 2);
  Handle early = run(OP("MatMul", m, m)), failed = run(OP("MatMul", m, tall));
  show_code("enqueue", status);
  printf("dtype of the failed output %d\n", TFE_TensorHandleDataType(failed));
  show("the failed output", failed);
  show_number("its rank", TFE_TensorHandleNumDims(failed, status));
  wait_for("wait", executor);
  wait_for("wait again", executor);
  show_run("a new op", OP("Neg", m));
  show("an earlier result", early);
  TFE_ExecutorClearError(executor);
  wait_for("wait when cleared", executor);
  show_run("a new op when cleared", OP("Neg", m));
  show("the failed output when cleared", failed);
  show_run("an op on the failed output", OP("Neg", failed));
  TFE_ExecutorWaitForAllPendingNodes(executor, status);
  TFE_ExecutorClearError(executor);
  TF_SetStatus(status, TF_OK, "");

  TFE_DeleteTensorHandle(run(OP("MatMul", m, tall)));
  TFE_ContextAsyncWait(context, status);
  show_code("the context's wait", status);
  TFE_ContextAsyncWait(context, status);
  show_code("the context's wait again", status);
}

static void in_order(void) {
  Handle v = variable(CPU0, PRIVATE_NAME), one = real(1), total = real(0);
  run(OP("AssignVariableOp", v, one));
  for (int i = 0; i < 50; i++) {
    run(OP("AssignAddVariableOp", v, one));
    Handle read = run(reading(v)), next = run(OP("AddV2", total, read));
    TFE_DeleteTensorHandle(read);
    TFE_DeleteTensorHandle(total);
    total = next;
  }
  show("a running sum", total);
  Handle copy = TFE_TensorHandleCopyToDevice(total, context, CPU1, status);
  show_device("a queued copy", copy);
  show("a queued copy", copy);
}

int main(void) {
  start();
  TFE_Executor* original = TFE_ContextGetExecutorForThread(context);
  printf("async by default %d\n", TFE_ExecutorIsAsync(original));
  show_run("a sync error", OP("MatMul", matrix(2, 2), matrix(3, 2)));
  show_run("the next op", OP("Neg", real(1)));
  wait_for("sync wait", original);
  for (int limit = 0; limit < 3; limit += 2) {
    TFE_Executor* queue = TFE_NewExecutor(true, true, limit);
    TFE_ContextSetExecutorForThread(context, queue);
    TFE_Executor* current = TFE_ContextGetExecutorForThread(context);
    printf("limit %d: async %d\n", limit, TFE_ExecutorIsAsync(current));
    TFE_DeleteExecutor(current);
    in_order();
    if (!limit) after_an_error(queue);
    wait_for("last wait", queue);
    TFE_ContextSetExecutorForThread(context, original);
    TFE_DeleteExecutor(queue);
  }
  TFE_DeleteExecutor(original);
  TFE_DeleteExecutor(NULL);
  TFE_DeleteContext(context);

  context = two_cpus(true, TFE_DEVICE_PLACEMENT_SILENT);
  TFE_Executor* own = TFE_ContextGetExecutorForThread(context);
  printf("an async context: async %d\n", TFE_ExecutorIsAsync(own));
  after_an_error(own);
  TFE_DeleteExecutor(own);
  Handle large = matrix(64, 64);
  for (int i = 0; i < 20; i++) TFE_DeleteTensorHandle(run(OP("MatMul", large, large)));
  finish();
  printf("deleted with ops in the queue\n");
}
