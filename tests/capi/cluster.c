/* Runs ops on the two workers of the scheduler whose address is its argument. */
#include <signal.h>

#include "own_programs/scalars.h"

#define TASK(number) "/job:hands/replica:0/task:" #number

static int device_count(void) {
  TF_DeviceList* devices = TFE_ContextListDevices(context, status);
  int count = TF_DeviceListCount(devices);
  TF_DeleteDeviceList(devices);
  return count;
}

int main(int argc, char** argv) {
  signal(SIGINT, SIG_DFL);
  start();
  CHECK(!TFE_ContextCheckAlive(context, TASK(0), status));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(KF_ConnectToCluster(context, argv[1], "not a job", status) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  KF_Cluster* cluster = KF_ConnectToCluster(context, argv[1], "hands", status);
  CHECK_OK(status);
  CHECK(device_count() == 3 && TFE_ContextCheckAlive(context, TASK(1), status));
  TFE_CollectiveOpsCheckPeerHealth(context, TASK(1), 0, status);
  CHECK_OK(status);
  TFE_CollectiveOpsCheckPeerHealth(context, TASK(2), 0, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  Handle square = result_of(op_on(TASK(0) "/device:CPU:0", "Square", scalar(3), NULL));
  CHECK(strcmp(TFE_TensorHandleDeviceName(square, status), TASK(0) "/device:CPU:0") == 0);
  KF_ClusterUpdate(cluster, status);
  CHECK_OK(status);
  CHECK(value_of(result_of(op_on(TASK(1) "/device:CPU:0", "Neg", square, NULL))) == -9);
  CHECK(TFE_TensorHandleDevicePointer(square, status) == NULL);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);

  KF_ClusterDisconnect(cluster, status);
  CHECK_OK(status);
  CHECK(device_count() == 1);
  KF_ClusterUpdate(cluster, status);
  CHECK_CODE(status, TF_FAILED_PRECONDITION);
  KF_DeleteCluster(cluster);
  TFE_DeleteContext(context);
  /* Dask imports the module that would give Ctrl-C to Python. */
  CHECK(signal(SIGINT, SIG_DFL) == SIG_DFL);
  puts("passed");
}
