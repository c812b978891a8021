/* Collectives between two CPUs, each of which has a thread. */
#include <pthread.h>

#include "eager.h"

typedef struct Member {
  TFE_Op* op;
  Handle output;
  TF_Code code;
} Member;

static void* take_part(void* argument) {
  Member* member = (Member*)argument;
  status = TF_NewStatus();
  member->output = run(member->op);
  member->code = TF_GetCode(status);
  TF_DeleteStatus(status);
  return NULL;
}

static void together(const char* label, TFE_Op* first, TFE_Op* second) {
  Member members[] = {{on(CPU0, first)}, {on(CPU1, second)}};
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(threads + i, NULL, take_part, members + i);
  for (int i = 0; i < 2; i++) {
    pthread_join(threads[i], NULL);
    TF_SetStatus(status, members[i].code, "");
    show(label, members[i].output);
  }
}

static Handle pair(float first, float second) {
  float elements[] = {first, second};
  int64_t size = 2;
  return new_handle(TF_FLOAT, 1, &size, elements);
}

static TFE_Op* by_inputs(const char* name, Handle input, int instance) {
  TFE_Op* op = OP(name, input, integer(2), integer(1), integer(instance));
  TFE_OpSetAttrInt(op, "Nordering_token", 0);
  return op;
}

static TFE_Op* by_attrs(TFE_Op* op, int instance) {
  int64_t size = 2;
  TFE_OpSetAttrInt(op, "group_size", 2);
  TFE_OpSetAttrInt(op, "group_key", 1);
  TFE_OpSetAttrInt(op, "instance_key", instance);
  if (!strcmp(TFE_OpGetName(op, status), "CollectiveReduce")) {
    TFE_OpSetAttrIntList(op, "subdiv_offsets", NULL, 0);
  } else {
    TFE_OpSetAttrShape(op, "shape", &size, 1, status);
  }
  return typed("T", TF_FLOAT, op);
}

static TFE_Op* merging(const char* merge, const char* last, TFE_Op* op) {
  set_text(op, "merge_op", merge);
  set_text(op, "final_op", last);
  return op;
}

int main(void) {
  start();
  Handle a = pair(1, 5), b = pair(2, 3);
  const char* merges[] = {"Add", "Mul", "Min", "Max"};
  for (int i = 0; i < 5; i++) {
    const char* merge = merges[i % 4];
    together(merge, merging(merge, "Id", by_inputs("CollectiveReduceV2", a, i % 4)),
             merging(merge, "Id", by_inputs("CollectiveReduceV2", b, i % 4)));
  }
  together("mean", merging("Add", "Div", by_attrs(OP("CollectiveReduce", a), 5)),
           merging("Add", "Div", by_attrs(OP("CollectiveReduce", b), 5)));
  together("gather", by_inputs("CollectiveGatherV2", a, 6), by_inputs("CollectiveGatherV2", b, 6));
  together("all to all", by_inputs("CollectiveAllToAllV2", a, 7),
           by_inputs("CollectiveAllToAllV2", b, 7));
  together("broadcast", by_attrs(OP("CollectiveBcastRecv"), 8),
           by_attrs(OP("CollectiveBcastSend", b), 8));
  show_run("a group of one", reduction(CPU0, a, 1, 20, 0));
  show_run("a group of none", reduction(CPU0, a, 0, 21, 0));
  show_run("another size", reduction(CPU0, a, 3, 1, 0));
  TFE_DeleteContext(context);

  context = two_cpus(false, TFE_DEVICE_PLACEMENT_SILENT);
  show_run("a missing member", reduction(CPU0, a, 2, 30, 0.05));
  TFE_DeleteContext(context);

  context = two_cpus(false, TFE_DEVICE_PLACEMENT_SILENT);
  TF_SetStatus(status, TF_UNAVAILABLE, "a peer is gone");
  TFE_AbortCollectiveOps(context, status);
  TF_SetStatus(status, TF_OK, "");
  show_run("after an abort", reduction(CPU0, a, 2, 40, 0));
  finish();
}
