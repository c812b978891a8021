/* A checkpoint that is among the tests. */
#include "graphs.h"

int main(void) {
  status = TF_NewStatus();
  CHECK(!TF_NewCheckpointReader("saving/written/checkpoint/absent", status));
  show_code("no such checkpoint", status);
  TF_CheckpointReader* reader = TF_NewCheckpointReader("saving/written/checkpoint/ckpt-1", status);
  CHECK_OK(status);
  int64_t dims[8];
  for (int i = 0; i < TF_CheckpointReaderSize(reader); i++) {
    const char* name = TF_CheckpointReaderGetVariable(reader, i);
    TF_DataType type = TF_CheckpointReaderGetVariableDataType(reader, name);
    int rank = TF_CheckpointReaderGetVariableNumDims(reader, name);
    TF_CheckpointReaderGetVariableShape(reader, name, dims, rank, status);
    TF_Tensor* tensor = TF_CheckpointReaderGetTensor(reader, name, status);
    CHECK_OK(status);
    CHECK(TF_CheckpointReaderHasTensor(reader, name));
    CHECK(TF_TensorType(tensor) == type && TF_NumDims(tensor) == rank);
    for (int axis = 0; axis < rank; axis++) CHECK(TF_Dim(tensor, axis) == dims[axis]);
    if (name[0] == '_') printf("%s\n", name); /* The object graph is not text. */
    else show_tensor(name, tensor);
    TF_DeleteTensor(tensor);
  }
  TF_CheckpointReaderGetVariableShape(reader, "_CHECKPOINTABLE_OBJECT_GRAPH", dims, 3, status);
  show_code("wrong rank", status);
  printf("absent: %d\n", TF_CheckpointReaderHasTensor(reader, "absent"));
  CHECK(!TF_CheckpointReaderGetTensor(reader, "absent", status));
  show_code("absent tensor", status);
  TF_DeleteCheckpointReader(reader);
}
