/* Every kind of attribute but functions: set, asked about, copied and serialized. */
#include "eager.h"
#include "wire.h"

/* The AttrValue of each of the names, which end with null. */
static void show_attrs(const char* label, const TFE_Op* op, ...) {
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_OpAttrsSerialize(TFE_OpGetAttrs(op), buffer, status);
  CHECK_OK(status);
  TF_Buffer name = field_at(*buffer, 1, 0), entry;
  printf("%s: %.*s", label, (int)name.length, (const char*)name.data);
  va_list names;
  va_start(names, op);
  for (const char* wanted; (wanted = va_arg(names, const char*));) {
    printf(" %s=", wanted);
    for (int i = 0; (entry = field_at(*buffer, 2, i)).data; i++) {
      if (!has_text(field_at(entry, 1, 0), wanted)) continue;
      TF_Buffer value = field_at(entry, 2, 0);
      for (size_t j = 0; j < value.length; j++) printf("%02x", ((const uint8_t*)value.data)[j]);
    }
  }
  va_end(names);
  printf("\n");
  TF_DeleteBuffer(buffer);
}

static void kinds(void) {
  const char* asked[][2] = {
      {"MatMul", "transpose_a"}, {"MatMul", "T"}, {"MatMul", "other"}, {"Absent", "T"},
      {"Conv2D", "strides"}, {"Conv2D", "padding"}, {"LeakyRelu", "alpha"}, {"VarHandleOp", "shape"},
      {"IdentityN", "T"}, {"Const", "value"}, {"Const", "dtype"}, {"Const", "body"},
      {"If", "then_branch"}, {"If", "Tcond"}, {"If", "output_shapes"}, {"Case", "branches"},
      {"While", "T"}, {"While", "parallel_iterations"}, {"PartitionedCall", "f"},
      {"PartitionedCall", "config_proto"}, {"StatefulPartitionedCall", "Tin"}};
  for (int i = 0; i < COUNT(asked); i++) {
    unsigned char is_list = 0;
    int kind = TFE_OpNameGetAttrType(context, asked[i][0], asked[i][1], &is_list, status);
    printf("%s ", asked[i][0]);
    show_number(asked[i][1], TF_GetCode(status) ? -1 : kind + 100 * is_list);
  }
  TFE_Op* op = OP("Squeeze");
  unsigned char is_list;
  show_number("kind", TFE_OpGetAttrType(op, "squeeze_dims", &is_list, status));
  show_number("is a list", is_list);
  TFE_DeleteOp(op);
}

static void scalars(Handle m) {
  TFE_Op* op = OP("MatMul", m, m);
  TFE_OpSetAttrBool(op, "transpose_a", 1);
  TFE_OpSetAttrBool(op, "transpose_a", 0);
  show_attrs("bool", op, "transpose_a", "transpose_b", "T", NULL);
  show_run("the first value stays", op);
  op = OP("LeakyRelu", real(-2));
  TFE_OpSetAttrFloat(op, "alpha", 0.25);
  show_run("float", op);
  op = OP("Unpack", m);
  TFE_OpSetAttrInt(op, "num", 2);
  TFE_OpSetAttrInt(op, "axis", -1);
  show_run("int", op);
  op = OP("AsString", integer(7));
  TFE_OpSetAttrString(op, "fill", "0123", 1);
  TFE_OpSetAttrInt(op, "width", 3);
  show_run("string", op);
  op = OP("CheckNumerics", m);
  TFE_OpSetAttrString(op, "message", "a\0\xff", 3);
  show_attrs("any bytes", op, "message", NULL);
  show_run("any bytes", op);
  op = OP("Neg", m);
  TFE_OpSetAttrInt(op, "_hint", 1);
  show_run("a hint", op);
  op = OP("Neg", m);
  TFE_OpSetAttrInt(op, "other", 1);
  show_run("an unknown attribute", op);
  op = OP("MatMul", m, m);
  TFE_OpSetAttrInt(op, "transpose_a", 1);
  show_run("a value of another kind", op);
}

static void shapes_and_tensors(Handle m) {
  int64_t sizes[255] = {2, -1};
  for (int rank = -1; rank < 3; rank++) {
    TFE_Op* op = OP("EnsureShape", m);
    TFE_OpSetAttrShape(op, "shape", sizes, rank, status);
    show_attrs("shape", op, "shape", NULL);
    show_run("shape", op);
  }
  TFE_Op* op = OP("EnsureShape", m);
  TFE_OpSetAttrShape(op, "shape", sizes, 255, status);
  show_code("rank 255", status);
  TFE_DeleteOp(op);

  TF_Tensor* tensor = TFE_TensorHandleResolve(m, status);
  op = typed("dtype", TF_FLOAT, on(CPU1, OP("Const")));
  TFE_OpSetAttrTensor(op, "value", tensor, status);
  show_number("outputs of Const", TFE_OpGetOutputLength(op, "output", status));
  Handle constant = run(op);
  show("Const", constant);
  show_device("Const", constant);
  op = typed("dtype", TF_INT32, OP("Const"));
  TFE_OpSetAttrTensor(op, "value", tensor, status);
  show_run("Const of another dtype", op);
  show_run("Const with no value", typed("dtype", TF_FLOAT, OP("Const")));
  TF_DeleteTensor(tensor);
}

static void lists(Handle m) {
  int64_t axis = 0, sizes[] = {2, -1};
  TFE_Op* op = OP("Squeeze", matrix(1, 1));
  TFE_OpSetAttrIntList(op, "squeeze_dims", &axis, 1);
  show_run("ints", op);
  op = OP("Squeeze", matrix(1, 1));
  TFE_OpSetAttrIntList(op, "squeeze_dims", NULL, 0);
  show_run("no ints", op);
  float boundaries[] = {1.5, 3.5};
  op = OP("Bucketize", m);
  TFE_OpSetAttrFloatList(op, "boundaries", boundaries, 2);
  show_run("floats", op);
  TF_DataType types[] = {TF_FLOAT, TF_INT32};
  op = OP("IdentityN", m, integer(3));
  TFE_OpSetAttrTypeList(op, "T", types, 2);
  show_attrs("types", op, "T", NULL);
  show_run("types", op);

  const void* devices[] = {"a", "bcd"};
  size_t lengths[] = {1, 2};
  op = OP("VarHandleOp");
  TFE_OpSetAttrStringList(op, "allowed_devices", devices, lengths, 2);
  show_attrs("strings", op, "allowed_devices", NULL);
  TFE_DeleteOp(op);
  const int64_t* shapes[] = {sizes, NULL, NULL};
  int ranks[] = {2, 0, -1};
  unsigned char flags[] = {1, 0};
  op = OP("If");
  TFE_OpSetAttrShapeList(op, "output_shapes", shapes, ranks, 3, status);
  TFE_OpSetAttrBoolList(op, "_flags", flags, 2);
  show_attrs("shapes and bools", op, "output_shapes", "_flags", NULL);
  TFE_DeleteOp(op);
}

static void copied(Handle m) {
  TFE_Op* source = typed("dtype", TF_INT64, OP("VarHandleOp"));
  TFE_OpSetAttrShape(source, "shape", NULL, 0, status);
  TFE_Op* target = typed("dtype", TF_FLOAT, OP("VarHandleOp"));
  TFE_OpAddAttrs(target, TFE_OpGetAttrs(source));
  show_attrs("gaps filled", target, "dtype", "shape", "container", NULL);
  show_number("dtype of the output", TFE_TensorHandleDataType(run(target)));
  TFE_DeleteOp(source);

  source = OP("Sum", m, integer(0));
  TFE_OpSetAttrBool(source, "keep_dims", 1);
  target = OP("Max", m, integer(1));
  TFE_OpAddAttrs(target, TFE_OpGetAttrs(source));
  show_run("those of another op", target);
  target = OP("Neg", m);
  TFE_OpAddAttrs(target, TFE_OpGetAttrs(source));
  show_run("those that the op lacks", target);
  TFE_DeleteOp(source);

  Bytes yes = number_field(5, 1);
  target = OP("MatMul", m, m);
  TFE_OpSetAttrValueProto(target, "transpose_a", yes.data, 1, status);
  show_code("a cut AttrValue", status);
  TFE_OpSetAttrValueProto(target, "transpose_b", yes.data, yes.size, status);
  show_run("an AttrValue", target);
}

int main(void) {
  start();
  Handle m = matrix(2, 2);
  kinds();
  scalars(m);
  shapes_and_tensors(m);
  lists(m);
  copied(m);
  finish();
}
