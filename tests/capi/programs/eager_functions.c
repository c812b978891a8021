/* FunctionDefs in a context: as ops, as attributes of calls and control flow, and in metadata. */
#include "eager.h"
#include "wire.h"

static const TF_DataType one_float[] = {TF_FLOAT};

static void library(void) {
  Bytes square = with_itself("square", "Mul");
  for (int i = 0; i < 2; i++) add_function(context, square, status);
  show_code("added twice", status);
  add_function(context, with_itself("square", "AddV2"), status);
  show_code("another body", status);
  add_function(context, with_itself("Neg", "AddV2"), status);
  show_code("the name of an op", status);
  TFE_ContextAddFunctionDef(context, square.data, square.size - 1, status);
  show_code("a cut FunctionDef", status);
  for (int i = 0; i < 4; i++) show_run("called", OP("square", matrix(1, 3)));
  show_run("no arguments", OP("square"));
  show_run("two arguments", OP("square", real(1), real(2)));
  show_run("another dtype", OP("square", integer(1)));
  show_device("placed", run(on(CPU1, OP("square", real(1)))));
  TFE_Op* op = OP("square", real(3));
  set_text(op, "executor_type", "");
  set_text(op, "config_proto", "");
  show_run("with the attributes of a call", op);
  op = OP("square");
  Handle list[] = {real(5)};
  TFE_OpAddInputList(op, list, 1, status);
  show_code("arguments as a list", status);
  show_run("arguments as a list", op);

  TF_Buffer* buffer = TF_NewBuffer();
  TFE_ContextGetFunctionDef(context, "square", buffer, status);
  for (int i = 0; i < 3; i++) {
    printf("present %d\n", TFE_ContextHasFunction(context, "square"));
    TFE_ContextRemoveFunction(context, "square", status);
    show_code("removed", status);
  }
  show_number("an op of it", TFE_NewOp(context, "square", status) != NULL);
  TF_Buffer* absent = TF_NewBuffer();
  TFE_ContextGetFunctionDef(context, "square", absent, status);
  show_code("its definition", status);
  TFE_ContextAddFunctionDef(context, (const char*)buffer->data, buffer->length, status);
  show_run("added back", OP("square", real(4)));
  TF_DeleteBuffer(absent);
  TF_DeleteBuffer(buffer);
}

static TFE_Op* on_a_float(TFE_Op* op, float value) {
  Handle list[] = {real(value)};
  TFE_OpAddInputList(op, list, 1, status);
  TFE_DeleteTensorHandle(list[0]);
  return op;
}

static TFE_Op* giving_a_float(TFE_Op* op) {
  TFE_OpSetAttrTypeList(op, "Tout", one_float, 1);
  return op;
}

static TFE_Op* naming(const char* attr, const char* function, TFE_Op* op) {
  TFE_OpSetAttrFunctionName(op, attr, function, strlen(function));
  return op;
}

static void as_attributes(void) {
  add_function(context, with_itself("twice", "AddV2"), status);
  TFE_Op *square = OP("square"), *twice = OP("twice");
  TFE_Op* op = giving_a_float(on_a_float(OP("PartitionedCall"), 5));
  TFE_OpSetAttrFunction(op, "f", square);
  show_number("arguments", TFE_OpGetInputLength(op, "args", status));
  show_number("outputs", TFE_OpGetOutputLength(op, "output", status));
  show_run("PartitionedCall", op);
  const char* callees[] = {"twice", "absent"};
  for (int i = 0; i < 2; i++) {
    op = giving_a_float(on_a_float(OP("StatefulPartitionedCall"), 5));
    show_run(callees[i], naming("f", callees[i], op));
  }
  show_run("a call with no function", giving_a_float(on_a_float(OP("PartitionedCall"), 5)));
  for (int taken = 0; taken < 2; taken++) {
    op = giving_a_float(on_a_float(OP(taken ? "If" : "StatelessIf", truth(taken)), 5));
    show_run("If", naming("then_branch", "square", naming("else_branch", "twice", op)));
  }
  const TFE_Op* branches[] = {square, twice};
  for (int index = -1; index < 3; index++) {
    op = giving_a_float(on_a_float(OP("Case", integer(index)), 5));
    TFE_OpSetAttrFunctionList(op, "branches", branches, 2);
    show_run("Case", op);
  }
  /* exp(x) is finite up to about 88. */
  Bytes nodes = JOIN(node("e", "Exp", JOIN(node_input("x"), float_attr("T"))),
                     node("f", "IsFinite", JOIN(node_input("e:y:0"), float_attr("T"))));
  add_function(context, function_def("is_small", JOIN(input_arg("x", TF_FLOAT), output_arg(TF_BOOL)),
                                     nodes, "f:y:0"), status);
  show_run("While", naming("cond", "is_small", naming("body", "twice", on_a_float(OP("While"), 3))));

  Bytes outer = function_def("outer", JOIN(input_arg("x", TF_FLOAT), output_arg(TF_FLOAT)),
                             node("y", "twice", node_input("x")), "y:out:0");
  add_function(context, outer, status);
  show_run("a function that calls another", OP("outer", real(4)));
  TFE_DeleteOp(square);
  TFE_DeleteOp(twice);
}

static void show_graphs(const char* label) {
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_ContextExportRunMetadata(context, buffer, status);
  show_number(label, field_at(*buffer, 4, 0).data != NULL);
  TF_DeleteBuffer(buffer);
}

static void metadata(void) {
  const char* names[] = {"first", "second", "third"};
  for (int i = 0; i < 3; i++) add_function(context, with_itself(names[i], "Sub"), status);
  TFE_ContextEnableRunMetadata(context);
  run(OP("first", real(1)));
  show_graphs("has graphs");
  show_graphs("has graphs after an export");
  TFE_ContextDisableRunMetadata(context);
  run(OP("second", real(1)));
  show_graphs("has graphs when disabled");
  TFE_ContextEnableGraphCollection(context);
  run(OP("third", real(1)));
  show_graphs("has collected graphs");
  TFE_ContextDisableGraphCollection(context);
}

int main(void) {
  start();
  library();
  as_attributes();
  metadata();
  finish();
}
