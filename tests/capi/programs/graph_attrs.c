/* Every kind of attribute. A name that starts with an underscore may be on any op. */
#include "graphs.h"

static TF_Operation* described(TF_Graph* graph) {
  TF_Operation* other = scalar(graph, "other", 1).oper;
  TF_OperationDescription* d = TF_NewOperation(graph, "NoOp", "all");
  const void* strings[] = {"one", "\xff\0two"};
  size_t lengths[] = {3, 5};
  int64_t ints[] = {1, -2, 1LL << 40}, dims[] = {2, -1, 3};
  const int64_t* shapes[] = {dims, NULL, dims};
  int ranks[] = {3, -1, 1};
  float reals[] = {0.5, -4};
  unsigned char bools[] = {1, 0, 1};
  TF_DataType types[] = {TF_INT64, TF_STRING};
  TF_SetAttrString(d, "_string", "a\0b", 3);
  TF_SetAttrStringList(d, "_strings", strings, lengths, 2);
  TF_SetAttrInt(d, "_int", -7);
  TF_SetAttrIntList(d, "_ints", ints, 3);
  TF_SetAttrFloat(d, "_float", 2.5);
  TF_SetAttrFloatList(d, "_floats", reals, 2);
  TF_SetAttrBool(d, "_bool", 1);
  TF_SetAttrBoolList(d, "_bools", bools, 3);
  TF_SetAttrType(d, "_type", TF_DOUBLE);
  TF_SetAttrTypeList(d, "_types", types, 2);
  TF_SetAttrShape(d, "_shape", dims, 3);
  TF_SetAttrShape(d, "_unknown", NULL, -1);
  TF_SetAttrShapeList(d, "_shapes", shapes, ranks, 3);
  TF_SetAttrFuncName(d, "_func", "name", 4);
  TF_ColocateWith(d, other);
  TF_Tensor* tensors[] = {floats(2, reals), text("word")};
  TF_SetAttrTensor(d, "_tensor", tensors[0], status);
  TF_SetAttrTensorList(d, "_tensors", tensors, 2, status);
  TF_DeleteTensor(tensors[0]), TF_DeleteTensor(tensors[1]);
  const void* protos[] = {"\x12\x02\x08\x05", "\x18\x01"};
  size_t sizes[] = {4, 2};
  TF_SetAttrTensorShapeProto(d, "_proto", protos[0], 4, status);
  TF_SetAttrTensorShapeProtoList(d, "_protos", protos, sizes, 2, status);
  TF_SetAttrValueProto(d, "_value", "\x18\x09", 2, status);
  CHECK_OK(status);
  TF_SetAttrTensorShapeProto(d, "_bad", "\xff", 1, status);
  show_code("bad shape", status);
  TF_SetAttrValueProto(d, "_bad", "\xff", 1, status);
  show_code("bad value", status);
  return finished(d).oper;
}

static void show_metadata(TF_Operation* operation, const char* name) {
  TF_AttrMetadata found = TF_OperationGetAttrMetadata(operation, name, status);
  CHECK_OK(status);
  printf("%s: list %d of %ld, kind %d", name, found.is_list, (long)found.list_size, found.type);
  if (found.type == TF_ATTR_STRING || found.type == TF_ATTR_SHAPE) {
    printf(", size %ld", (long)found.total_size);
  }
  printf("\n");
}

static void numbers(TF_Operation* all) {
  int64_t ints[4] = {0};
  float reals[3];
  unsigned char bools[4];
  TF_DataType types[3];
  TF_OperationGetAttrInt(all, "_int", ints, status);
  TF_OperationGetAttrIntList(all, "_ints", ints + 1, 2, status);
  printf("ints %ld %ld %ld %ld\n", (long)ints[0], (long)ints[1], (long)ints[2], (long)ints[3]);
  TF_OperationGetAttrFloat(all, "_float", reals, status);
  TF_OperationGetAttrFloatList(all, "_floats", reals + 1, 2, status);
  printf("floats %g %g %g\n", reals[0], reals[1], reals[2]);
  TF_OperationGetAttrBool(all, "_bool", bools, status);
  TF_OperationGetAttrBoolList(all, "_bools", bools + 1, 3, status);
  printf("bools %d %d %d %d\n", bools[0], bools[1], bools[2], bools[3]);
  TF_OperationGetAttrType(all, "_type", types, status);
  TF_OperationGetAttrTypeList(all, "_types", types + 1, 2, status);
  printf("types %d %d %d\n", types[0], types[1], types[2]);
  TF_OperationGetAttrInt(all, "_absent", ints, status);
  show_code("absent int", status);
  TF_OperationGetAttrIntList(all, "_absent", ints, 1, status);
  show_code("absent list", status);
  TF_OperationGetAttrInt(all, "_float", ints, status);
  show_code("float as int", status);
  TF_OperationGetAttrIntList(all, "_int", ints, 1, status);
  show_code("int as list", status);
  TF_OperationGetAttrMetadata(all, "_absent", status);
  show_code("absent metadata", status);
}

static void strings_and_shapes(TF_Operation* all) {
  char storage[16] = "....";
  void* starts[2];
  size_t lengths[2];
  TF_OperationGetAttrString(all, "_string", storage, 3, status);
  show_buffer("string", TF_NewBufferFromString(storage, 4));
  TF_OperationGetAttrStringList(all, "_strings", starts, lengths, 2, storage, 8, status);
  for (int i = 0; i < 2; i++) show_buffer("member", TF_NewBufferFromString(starts[i], lengths[i]));
  TF_OperationGetAttrStringList(all, "_strings", starts, lengths, 2, storage, 7, status);
  show_code("small storage", status);
  TF_OperationGetAttrStringList(all, "_class", starts, lengths, 1, storage, 16, status);
  printf("colocated: %.*s\n", (int)lengths[0], storage);

  int64_t dims[4], *shapes[3];
  int ranks[3];
  TF_OperationGetAttrShape(all, "_shape", dims, 3, status);
  printf("shape %ld %ld %ld\n", (long)dims[0], (long)dims[1], (long)dims[2]);
  TF_OperationGetAttrShapeList(all, "_shapes", shapes, ranks, 3, dims, 4, status);
  CHECK_OK(status);
  printf("ranks %d %d %d: %ld %ld\n", ranks[0], ranks[1], ranks[2], (long)shapes[0][2],
         (long)shapes[2][0]);
  TF_OperationGetAttrShapeList(all, "_shapes", shapes, ranks, 3, dims, 3, status);
  show_code("small storage", status);
  TF_Buffer* buffers[2] = {TF_NewBuffer()};
  TF_OperationGetAttrTensorShapeProto(all, "_proto", buffers[0], status);
  show_buffer("proto", buffers[0]);
  TF_OperationGetAttrTensorShapeProtoList(all, "_protos", buffers, 2, status);
  for (int i = 0; i < 2; i++) show_buffer("member", buffers[i]);
}

static void tensors_and_messages(TF_Operation* all) {
  TF_Tensor* tensors[3];
  TF_OperationGetAttrTensor(all, "_tensor", tensors, status);
  TF_OperationGetAttrTensorList(all, "_tensors", tensors + 1, 2, status);
  for (int i = 0; i < 3; i++) show_tensor("tensor", tensors[i]), TF_DeleteTensor(tensors[i]);
  const char* names[] = {"_value", "_func"};
  for (int i = 0; i < 2; i++) {
    TF_Buffer* buffer = TF_NewBuffer();
    TF_OperationGetAttrValueProto(all, names[i], buffer, status);
    show_buffer(names[i], buffer);
  }
}

static void implied(TF_Graph* graph) {
  TF_Operation* negated = unary(graph, "Neg", "negated", named(graph, "other")).oper;
  char name[8] = "";
  TF_OperationGetAttrName(negated, 0, name, status);
  printf("%d attribute: %s, of length %d\n", TF_OperationGetNumAttrs(negated), name,
         TF_OperationGetAttrNameLength(negated, 0));
  TF_OperationGetAttrName(negated, 1, name, status);
  printf("%d ", TF_OperationGetAttrNameLength(negated, 1));
  show_code("past the last", status);
  TF_Buffer* node = TF_NewBuffer();
  TF_OperationToNodeDef(negated, node, status);
  show_buffer("NodeDef", node);
  show_metadata(unary(graph, "Squeeze", "squeezed", at(negated, 0)).oper, "squeeze_dims");
}

int main(void) {
  status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_Operation* all = described(graph);
  const char* names[] = {"_string", "_strings", "_int",    "_ints",    "_float",   "_floats",
                         "_bool",   "_bools",   "_type",   "_types",   "_shape",   "_unknown",
                         "_shapes", "_func",    "_tensor", "_tensors", "_protos"};
  for (int i = 0; i < COUNT(names); i++) show_metadata(all, names[i]);
  numbers(all);
  strings_and_shapes(all);
  tensors_and_messages(all);
  implied(graph);
  TF_DeleteGraph(graph);
}
