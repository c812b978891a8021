/* Counters, gauges and samplers, with each number of labels. */
#include "eager.h"
#include "wire.h"

/* Makes a metric, runs `use` on its cell twice over, and deletes it. The labels are values too. */
#define WITH_CELL(kind, use, ...)                                                                  \
  do {                                                                                             \
    TFE_Monitoring##kind* metric = TFE_MonitoringNew##kind("/test/" #kind, status, "text", ##__VA_ARGS__); \
    show_code(#kind, status);                                                                      \
    for (int i = 0; i < 2; i++) use(TFE_MonitoringGetCell##kind(metric, ##__VA_ARGS__));           \
    TFE_MonitoringDelete##kind(metric);                                                            \
  } while (0)

static void count(TFE_MonitoringCounterCell* cell) {
  printf("counter %ld\n", (long)TFE_MonitoringCounterCellValue(cell));
  TFE_MonitoringCounterCellIncrementBy(cell, 5000000000);
}

static void set_int(TFE_MonitoringIntGaugeCell* cell) {
  printf("int %ld\n", (long)TFE_MonitoringIntGaugeCellValue(cell));
  TFE_MonitoringIntGaugeCellSet(cell, 4);
  TFE_MonitoringIntGaugeCellSet(cell, -5000000000);
}

static void set_bool(TFE_MonitoringBoolGaugeCell* cell) {
  printf("bool %d\n", TFE_MonitoringBoolGaugeCellValue(cell));
  TFE_MonitoringBoolGaugeCellSet(cell, true);
}

static void set_string(TFE_MonitoringStringGaugeCell* cell) {
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_MonitoringStringGaugeCellValue(cell, buffer);
  printf("string '%.*s'\n", (int)buffer->length, (const char*)buffer->data);
  TF_DeleteBuffer(buffer);
  TFE_MonitoringStringGaugeCellSet(cell, "état");
}

static void sample(TFE_MonitoringSamplerCell* cell) {
  TFE_MonitoringSamplerCellAdd(cell, 1);
  TFE_MonitoringSamplerCellAdd(cell, 5);
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_MonitoringSamplerCellValue(cell, buffer);
  const char* names[] = {"min", "max", "count", "sum", "squares", "limits", "buckets"};
  for (int field = 1; field <= COUNT(names); field++) {
    TF_Buffer numbers = field_at(*buffer, field, 0);
    printf("%s", names[field - 1]);
    for (size_t place = 0; place < numbers.length; place += sizeof(double)) {
      double number;
      memcpy(&number, (const char*)numbers.data + place, sizeof number);
      printf(" %g", number);
    }
    printf(field < COUNT(names) ? ", " : "\n");
  }
  TF_DeleteBuffer(buffer);
}

int main(void) {
  status = TF_NewStatus();
  WITH_CELL(Counter0, count);
  WITH_CELL(Counter1, count, "a");
  WITH_CELL(Counter2, count, "a", "b");
  WITH_CELL(IntGauge0, set_int);
  WITH_CELL(IntGauge1, set_int, "a");
  WITH_CELL(IntGauge2, set_int, "a", "b");
  WITH_CELL(BoolGauge0, set_bool);
  WITH_CELL(BoolGauge1, set_bool, "a");
  WITH_CELL(BoolGauge2, set_bool, "a", "b");
  WITH_CELL(StringGauge0, set_string);
  WITH_CELL(StringGauge1, set_string, "a");
  WITH_CELL(StringGauge2, set_string, "a", "b");
  WITH_CELL(StringGauge3, set_string, "a", "b", "c");
  WITH_CELL(StringGauge4, set_string, "a", "b", "c", "d");
  /* The name of a deleted metric is free again. */
  WITH_CELL(Counter0, count);

  TFE_MonitoringCounter2* pairs = TFE_MonitoringNewCounter2("/test/pairs", status, "", "a", "b");
  count(TFE_MonitoringGetCellCounter2(pairs, "x", "y"));
  count(TFE_MonitoringGetCellCounter2(pairs, "y", "x"));
  count(TFE_MonitoringGetCellCounter2(pairs, "x", "y"));
  TFE_MonitoringDeleteCounter2(pairs);

  TFE_MonitoringBuckets* buckets = TFE_MonitoringNewExponentialBuckets(1, 2, 2);
  TFE_MonitoringSampler0* plain = TFE_MonitoringNewSampler0("/test/0", buckets, status, "");
  TFE_MonitoringSampler1* one = TFE_MonitoringNewSampler1("/test/1", buckets, status, "", "a");
  TFE_MonitoringSampler2* two = TFE_MonitoringNewSampler2("/test/2", buckets, status, "", "a", "b");
  TFE_MonitoringDeleteBuckets(buckets);
  for (int i = 0; i < 2; i++) sample(TFE_MonitoringGetCellSampler0(plain));
  sample(TFE_MonitoringGetCellSampler1(one, "x"));
  sample(TFE_MonitoringGetCellSampler2(two, "x", "y"));
  TFE_MonitoringDeleteSampler0(plain);
  TFE_MonitoringDeleteSampler1(one);
  TFE_MonitoringDeleteSampler2(two);
  TF_DeleteStatus(status);
}
