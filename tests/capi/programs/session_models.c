/* SavedModels: one that is among the tests, and one of version 1 that this program writes. */
#include <sys/stat.h>
#include <unistd.h>

#include "graphs.h"

static TF_Session* load(const char* folder, const char* tag, TF_Graph* graph, TF_Buffer* meta) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, folder, &tag, 1, graph, meta, status);
  TF_DeleteSessionOptions(options);
  return session;
}

static void version_2(void) {
  const char* folder = "saving/written/model";
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* meta = TF_NewBuffer();
  CHECK(!load("saving/written/absent", "serve", graph, NULL));
  show_code("no such folder", status);
  CHECK(!load(folder, "train", graph, NULL));
  show_code("no such tag", status);
  TF_Session* session = load(folder, "serve", graph, meta);
  CHECK_OK(status);
  printf("signature: %d\n", mentions(meta, "serving_default_x:0"));
  CHECK(!load(folder, "serve", graph, NULL));
  show_code("graph in use", status);
  TF_Output feeds[] = {named(graph, "serving_default_x"), named(graph, "serving_default_turns")};
  TF_Output y = named(graph, "StatefulPartitionedCall");
  show_operation(y.oper);
  show_shape("x", graph, feeds[0]);
  TF_Output negated = unary(graph, "Neg", "negated", y);
  float elements[] = {1, 2, 3, 4};
  int64_t dims[] = {2, 2};
  for (int32_t turns = 0; turns < 5; turns++) {
    TF_Tensor* values[] = {new_tensor(TF_FLOAT, 2, dims, elements),
                           new_tensor(TF_INT32, 0, NULL, &turns)};
    show_run("y", session, 2, feeds, values, y);
    if (!turns) show_run("negated", session, 2, feeds, values, negated);
    TF_DeleteTensor(values[0]), TF_DeleteTensor(values[1]);
  }
  end_session(session);
  TF_DeleteBuffer(meta), TF_DeleteGraph(graph);
}

typedef struct {
  size_t size;
  char data[8000];
} Message;

/* Appends a field that holds bytes or a message. */
static Message with(Message message, int field, const void* data, size_t size) {
  message.data[message.size++] = field << 3 | 2;
  if (size > 127) message.data[message.size++] = size | 128;
  message.data[message.size++] = size > 127 ? size >> 7 : size;
  CHECK(message.size + size < sizeof message.data);
  memcpy(message.data + message.size, data, size);
  message.size += size;
  return message;
}

static const Message empty = {0, ""};
static Message with_text(Message to, int field, const char* x) { return with(to, field, x, strlen(x)); }
static Message with_part(Message to, int field, Message x) { return with(to, field, x.data, x.size); }

static char folder[] = "/tmp/model-XXXXXX";

static const char* within(const char* name) {
  static char path[200];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return path;
}

static void write_file(const char* name, const void* data, size_t size) {
  FILE* file = fopen(within(name), "wb");
  CHECK(file && fwrite(data, 1, size, file) == size && !fclose(file));
}

static void copy_file(const char* source, const char* name) {
  char data[4000];
  FILE* file = fopen(source, "rb");
  CHECK(file != NULL);
  write_file(name, data, fread(data, 1, sizeof data, file));
  fclose(file);
}

/* It looks a word up in a table from an asset, and multiplies a variable by the word's line. */
static TF_Buffer* lookup_graph(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_DataType type = TF_FLOAT;
  TF_Output v = variable(graph, "VariableV2", "v", 2), prefix = constant(graph, "prefix", text(""));
  TF_Output names = as_list(graph, "names", "items/0/.ATTRIBUTES/VARIABLE_VALUE");
  TF_Output slices = as_list(graph, "slices", "");
  TF_OperationDescription* d = on_two(graph, "RestoreV2", "stored", prefix, names);
  TF_AddInput(d, slices), TF_SetAttrTypeList(d, "dtypes", &type, 1);
  binary(graph, "Assign", "restore", v, finished(d));

  d = TF_NewOperation(graph, "HashTableV2", "table");
  TF_SetAttrType(d, "key_dtype", TF_STRING), TF_SetAttrType(d, "value_dtype", TF_INT64);
  TF_Output table = finished(d), asset = constant(graph, "asset", text("words.txt"));
  d = on_two(graph, "InitializeTableFromTextFileV2", "fill", table, asset);
  TF_SetAttrInt(d, "key_index", -2), TF_SetAttrInt(d, "value_index", -1);
  finished(d);
  int64_t absent = -1;
  TF_Output word = placeholder(graph, "word", TF_STRING, 0, NULL);
  d = on_two(graph, "LookupTableFindV2", "line", table, word);
  TF_AddInput(d, constant(graph, "absent", new_tensor(TF_INT64, 0, NULL, &absent)));
  d = on_one(graph, "Cast", "factor", finished(d));
  TF_SetAttrType(d, "DstT", TF_FLOAT);
  binary(graph, "Mul", "y", v, finished(d));
  TF_Buffer* graph_def = graph_def_of(graph);
  TF_DeleteGraph(graph);
  return graph_def;
}

static void write_model(void) {
  CHECK(mkdtemp(folder) && !mkdir(within("assets"), 0700) && !mkdir(within("variables"), 0700));
  write_file("assets/words.txt", "zero\none\ntwo\n", 13);
  copy_file("saving/written/checkpoint/ckpt-1.index", "variables/variables.index");
  copy_file("saving/written/checkpoint/ckpt-1.data-00000-of-00001",
            "variables/variables.data-00000-of-00001");
  TF_Buffer* graph_def = lookup_graph();
  Message meta = with_part(empty, 1, with_text(empty, 4, "serve"));
  meta = with(meta, 2, graph_def->data, graph_def->length);
  meta = with_part(meta, 3, with_text(with_text(empty, 1, "prefix:0"), 3, "restore"));
  Message fill = with_part(empty, 1, with_text(empty, 1, "fill"));
  meta = with_part(meta, 4, with_part(with_text(empty, 1, "legacy_init_op"), 2, fill));
  Message asset = with_part(empty, 1, with_text(empty, 1, "asset:0"));
  meta = with_part(meta, 6, with_text(asset, 2, "words.txt"));
  Message model = with_part(empty, 2, meta);
  write_file("saved_model.pb", model.data, model.size);
  TF_DeleteBuffer(graph_def);
}

static void version_1(void) {
  write_model();
  TF_Graph *graph = TF_NewGraph(), *other = TF_NewGraph();
  TF_Session* session = load(folder, "serve", graph, NULL);
  CHECK_OK(status);
  const char* words[] = {"two", "one", "many"};
  for (int i = 0; i < COUNT(words); i++) {
    TF_Output word = named(graph, "word");
    TF_Tensor* value = text(words[i]);
    show_run(words[i], session, 1, &word, &value, named(graph, "y"));
    TF_DeleteTensor(value);
  }
  end_session(session);
  CHECK(!remove(within("assets/words.txt")));
  CHECK(!load(folder, "serve", other, NULL));
  show_code("no asset", status);
  printf("the graph is empty: %d\n", TF_GraphOperationByName(other, "y") == NULL);
  write_file("saved_model.pb", "\xff\xff", 2);
  CHECK(!load(folder, "serve", other, NULL));
  printf("damaged: %d\n", TF_GetCode(status) != TF_OK);
  const char* left[] = {"saved_model.pb", "variables/variables.index",
                        "variables/variables.data-00000-of-00001", "variables", "assets", ""};
  for (int i = 0; i < COUNT(left); i++) CHECK(!remove(within(left[i])));
  TF_DeleteGraph(graph), TF_DeleteGraph(other);
}

int main(void) {
  status = TF_NewStatus();
  version_2();
  version_1();
}
