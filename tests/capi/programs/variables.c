/* Resource variables: sharing, snapshots, destruction and placement. */
#include "eager.h"

static TFE_Op* destruction(Handle resource, bool ignores_absence) {
  TFE_Op* op = OP("DestroyResourceOp", resource);
  TFE_OpSetAttrBool(op, "ignore_lookup_error", ignores_absence);
  return op;
}

int main(void) {
  start();
  Handle one = real(1), v = variable(CPU0, "v");
  show_number("dtype", TFE_TensorHandleDataType(v));
  show_number("rank", TFE_TensorHandleNumDims(v, status));
  show_run("initialized at first", OP("VarIsInitializedOp", v));
  show_run("read at first", reading(v));
  show_run("assign", OP("AssignVariableOp", v, one));
  show_run("initialized", OP("VarIsInitializedOp", v));
  Handle before = run(reading(v));
  show_run("add", OP("AssignAddVariableOp", v, one));
  show("the earlier read", before);
  show("the assigned tensor", one);
  show_run("by the same name", reading(variable(CPU0, "v")));
  show_run("the same name on another device", reading(variable(CPU1, "v")));
  show_run("another dtype", typed("dtype", TF_INT32, OP("ReadVariableOp", v)));
  show_run("another shape", OP("AssignAddVariableOp", v, matrix(2, 2)));

  const char* names[] = {"", PRIVATE_NAME};
  for (int i = 0; i < 2; i++) {
    Handle first = variable(CPU0, names[i]), second = variable(CPU0, names[i]);
    run(OP("AssignVariableOp", first, real(3)));
    run(OP("AssignVariableOp", second, real(4)));
    show_run(i ? "private" : "the empty name", reading(first));
  }

  Handle far = variable(CPU1, "far");
  run(OP("AssignVariableOp", far, one));
  show_device("the handle", far);
  show_device("unplaced read", run(reading(far)));
  show_device("read that asks for CPU:0", run(on(CPU0, reading(far))));

  show_run("destroy", destruction(v, true));
  show_run("read when destroyed", reading(v));
  show_run("destroy again", destruction(v, true));
  show_run("destroy again, strictly", destruction(v, false));
  finish();
}
