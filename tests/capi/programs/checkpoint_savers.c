/* A graph that saves its variable, and restores it in another session. */
#include <unistd.h>

#include "graphs.h"

static void run_on(const char* label, TF_Session* session, TF_Output prefix, const char* path,
                   TF_Output target) {
  TF_Tensor* value = text(path);
  const TF_Operation* operation = target.oper;
  TF_SessionRun(session, NULL, &prefix, &value, 1, NULL, NULL, 0, &operation, 1, NULL, status);
  show_code(label, status);
  TF_DeleteTensor(value);
}

static TF_Output restored(TF_Graph* graph, const char* name, TF_Output slices, TF_DataType type) {
  TF_OperationDescription* description =
      on_two(graph, "RestoreV2", name, named(graph, "prefix"), named(graph, "names"));
  TF_AddInput(description, slices);
  TF_SetAttrTypeList(description, "dtypes", &type, 1);
  return finished(description);
}

int main(void) {
  status = TF_NewStatus();
  char folder[] = "/tmp/saver-XXXXXX", path[60], file[100];
  CHECK(mkdtemp(folder) != NULL);
  snprintf(path, sizeof path, "%s/ckpt", folder);
  TF_Graph* graph = TF_NewGraph();
  float elements[] = {4, 5, 6};
  TF_Output v = variable(graph, "VariableV2", "v", 3);
  TF_Output start = binary(graph, "Assign", "start", v, constant(graph, "c", floats(3, elements)));
  TF_Output prefix = placeholder(graph, "prefix", TF_STRING, 0, NULL);
  TF_Output whole = as_list(graph, "whole", "");
  TF_OperationDescription* description =
      on_two(graph, "SaveV2", "save", prefix, as_list(graph, "names", "weights"));
  TF_AddInput(description, whole);
  TF_AddInputList(description, &v, 1);
  TF_Output save = finished(description);
  TF_Output restore = binary(graph, "Assign", "restore", v, restored(graph, "r", whole, TF_FLOAT));
  TF_Output part = restored(graph, "part", as_list(graph, "last_two", "3 1,2"), TF_FLOAT);
  TF_Output mistyped = restored(graph, "mistyped", whole, TF_INT32);

  TF_Session *first = new_session(graph), *second = new_session(graph);
  run_on("before it is written", second, prefix, path, restore);
  run_target(first, start);
  for (int i = 0; i < 4; i++) run_on("save", first, prefix, path, save);
  for (int i = 0; i < 4; i++) run_on("restore", second, prefix, path, restore);
  show_fetch("restored", second, v);
  run_on("another dtype", second, prefix, path, mistyped);
  TF_Tensor* value = text(path);
  show_run("a slice", second, 1, &prefix, &value, part);
  end_session(first), end_session(second);
  TF_DeleteTensor(value), TF_DeleteGraph(graph);
  const char* endings[] = {"index", "data-00000-of-00001"};
  for (int i = 0; i < 2; i++) {
    snprintf(file, sizeof file, "%s.%s", path, endings[i]);
    CHECK(!remove(file));
  }
  CHECK(!rmdir(folder));
}
