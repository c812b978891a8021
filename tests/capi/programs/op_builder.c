/* Inputs, inferred attributes, outputs and devices of an op that is built piece by piece. */
#include "eager.h"

static TFE_Op* with_list(TFE_Op* op, Handle first, Handle second) {
  Handle list[] = {first, second};
  TFE_OpAddInputList(op, list, 2, status);
  CHECK_OK(status);
  return op;
}

static void inputs(Handle m, Handle zero) {
  show_run("MatMul", OP("MatMul", m, m));
  show_run("Min", OP("Min", m, zero));
  show_run("Concat", with_list(OP("Concat", zero), m, m));
  TFE_Op* op = with_list(OP("ConcatV2"), m, m);
  TFE_OpAddInput(op, zero, status);
  show_run("ConcatV2", op);
  show_run("Assert", with_list(OP("Assert", truth(true)), m, zero));
  show_run("failed Assert", with_list(OP("Assert", truth(false)), m, zero));
  show_run("members one by one", OP("AddN", m, m));
  op = OP("AddN", m, m);
  TFE_OpSetAttrInt(op, "N", 2);
  show_run("members one by one, with only a count", op);
  op = typed("T", TF_FLOAT, OP("AddN", m, m));
  TFE_OpSetAttrInt(op, "N", 2);
  show_run("members one by one, with attributes", op);
  op = typed("T", TF_FLOAT, OP("ConcatV2", m, m, zero));
  TFE_OpSetAttrInt(op, "N", 2);
  show_run("an input after the members, with a default type", op);
  show_run("too few inputs", OP("MatMul", m));
  show_run("too many inputs", OP("Neg", m, m));
  show_run("clashing dtypes", OP("AddV2", m, zero));
  show_run("clashing members", with_list(OP("AddN"), m, zero));
  show_run("a disallowed dtype", OP("Sqrt", zero));
  show_run("Cast with no DstT", OP("Cast", m));
  show_run("Cast", typed("DstT", TF_INT64, OP("Cast", m)));
  show_run("no outputs", OP("NoOp"));
}

static void outputs(Handle m, Handle zero) {
  TFE_Op* op = OP("IdentityN");
  show_number("input length before inputs", TFE_OpGetInputLength(op, "input", status));
  show_number("output length before inputs", TFE_OpGetOutputLength(op, "output", status));
  with_list(op, m, zero);
  show_number("input length", TFE_OpGetInputLength(op, "input", status));
  show_number("output length", TFE_OpGetOutputLength(op, "output", status));
  show_number("unknown input", TFE_OpGetInputLength(op, "other", status));
  show_number("unknown output", TFE_OpGetOutputLength(op, "other", status));
  show_number("flat inputs", TFE_OpGetFlatInputCount(op, status));
  show("second input", TFE_OpGetFlatInput(op, 1, status));
  printf("name %s, own context %d\n", TFE_OpGetName(op, status),
         TFE_OpGetContext(op, status) == context);
  show_run("IdentityN", op);
  show("too little room", run(with_list(OP("IdentityN"), m, zero)));
  TFE_Op* idle = OP("NoOp");
  int count = 0;
  TFE_Execute(idle, NULL, &count, status);
  show_number("no room and no outputs", count);
  TFE_DeleteOp(idle);
}

static void devices_and_reset(Handle m) {
  TFE_Op* op = OP("MatMul", m, m);
  printf("device at first '%s'\n", TFE_OpGetDevice(op, status));
  const char* names[] = {"/cpu:1", CPU0, "/job:localhost", "/device:CPU:*", "", NULL};
  for (int i = 0; i < COUNT(names); i++) {
    printf("device '%s'\n", TFE_OpGetDevice(on(names[i], op), status));
  }
  TFE_OpSetDevice(op, "/cpu:one", status);
  show_code("a malformed device", status);
  TFE_OpSetAttrBool(op, "transpose_a", 1);
  TFE_OpReset(op, "MatMul", CPU1, status);
  printf("reset: %d inputs, on %s\n", TFE_OpGetFlatInputCount(op, status),
         TFE_OpGetDevice(op, status));
  for (int i = 0; i < 2; i++) TFE_OpAddInput(op, m, status);
  show_run("reset", op);

  op = OP("Neg", m);
  Handle output;
  int count = 1;
  TFE_Execute(op, &output, &count, status);
  show_number("inputs left after a run", TFE_OpGetFlatInputCount(op, status));
  TFE_OpAddInput(op, output, status);
  show_run("run again on new inputs", op);
  op = OP("MatMul", m, matrix(3, 2));
  TFE_Execute(op, &output, &count, status);
  TF_SetStatus(status, TF_OK, "");
  show_number("inputs left after a failed kernel", TFE_OpGetFlatInputCount(op, status));
  TFE_OpReset(op, "Absent", NULL, status);
  show_code("reset to an unknown op", status);
  TFE_DeleteOp(op);
}

int main(void) {
  start();
  show_number("an unknown op", TFE_NewOp(context, "Absent", status) != NULL);
  Handle m = matrix(2, 2), zero = integer(0);
  inputs(m, zero);
  outputs(m, zero);
  devices_and_reset(m);
  TFE_DeleteOp(NULL);
  finish();
}
