/* Tapes and gradient registries. */
#include "scalars.h"

static KF_Tape* recording(bool persistent, KF_GradientRegistry* registry, Handle watched) {
  KF_Tape* tape = KF_NewTape(persistent, registry);
  KF_TapeWatch(tape, watched, status);
  CHECK_OK(status);
  KF_TapeStart(tape, status);
  CHECK_OK(status);
  return tape;
}

static Handle gradient(KF_Tape* tape, Handle target, Handle source) {
  Handle found = NULL;
  KF_TapeGradient(tape, context, NULL, &target, 1, NULL, &source, 1, &found, status);
  return found;
}

static void paths_are_summed_and_a_plain_tape_answers_once(void) {
  Handle x = scalar(3), unused = scalar(1), found[2];
  KF_Tape* tape = recording(false, NULL, x);
  KF_TapeWatch(tape, unused, status);
  Handle y = apply("Mul", x, x);
  KF_TapeStop(tape, status);
  KF_TapeGradient(tape, context, NULL, &y, 1, NULL, (Handle[]){x, unused}, 2, found, status);
  CHECK_OK(status);
  CHECK(value_of(found[0]) == 6 && found[1] == NULL);
  CHECK(gradient(tape, y, x) == NULL);
  CHECK_CODE(status, TF_FAILED_PRECONDITION);
  KF_TapeStop(tape, status);
  CHECK_CODE(status, TF_FAILED_PRECONDITION);
  KF_DeleteTape(tape);
  KF_DeleteTape(NULL);
}

static void a_persistent_tape_takes_output_gradients(void) {
  Handle x = scalar(3), found;
  KF_Tape* tape = recording(true, NULL, x);
  Handle targets[] = {apply("Mul", x, x), apply("Neg", x, NULL)};
  KF_TapeStop(tape, status);
  Handle unseen = apply("Exp", x, NULL);
  CHECK(value_of(gradient(tape, x, x)) == 1);
  CHECK(gradient(tape, unseen, x) == NULL);
  Handle seeds[] = {scalar(10), NULL};
  KF_TapeGradient(tape, context, "", targets, 2, seeds, &x, 1, &found, status);
  CHECK(value_of(found) == 59);
  KF_TapeGradient(tape, context, "", (Handle[]){NULL}, 1, NULL, &x, 1, &found, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  KF_TapeGradient(tape, context, "", targets, -1, NULL, &x, 1, &found, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  KF_DeleteTape(tape);
}

static void tapes_nest_and_one_that_records_can_be_deleted(void) {
  Handle x = scalar(3);
  KF_Tape *outer = recording(false, NULL, x), *inner = recording(false, NULL, x);
  Handle cube = apply("Mul", apply("Mul", x, x), x);
  KF_TapeStop(inner, status);
  Handle slope = gradient(inner, cube, x);
  KF_Tape* abandoned = recording(false, NULL, x);
  KF_TapeStop(outer, status);
  KF_DeleteTape(abandoned);
  CHECK(value_of(slope) == 27 && value_of(gradient(outer, slope, x)) == 18);
}

static void pass_through(const KF_GradientCall* call, void* calls, TF_Status* outcome) {
  CHECK(call->num_inputs == 1 && call->num_outputs == 1);
  CHECK(value_of(call->inputs[0]) == 1 && fabsf(value_of(call->outputs[0]) - expf(1)) < 1e-6);
  TF_Buffer* attrs = TF_NewBuffer();
  TFE_OpAttrsSerialize(call->attrs, attrs, outcome);
  CHECK(attrs->length > 5 && memcmp(attrs->data, "\n\3Exp", 5) == 0);
  TF_DeleteBuffer(attrs);
  call->input_gradients[0] = TFE_TensorHandleCopySharingTensor(call->output_gradients[0], outcome);
  ++*(int*)calls;
}

static void refuse(const KF_GradientCall* call, void* data, TF_Status* outcome) {
  TF_SetStatus(outcome, TF_DATA_LOSS, "no slope here");
}

static Handle slope_at_one(KF_GradientRegistry* registry, const char* op) {
  Handle x = scalar(1);
  KF_Tape* tape = recording(false, registry, x);
  Handle y = apply(op, x, NULL);
  KF_TapeStop(tape, status);
  Handle found = gradient(tape, y, x);
  KF_DeleteTape(tape);
  return found;
}

static void a_registry_gives_the_gradients(bool inherit) {
  int calls = 0;
  KF_GradientRegistry* registry = KF_NewGradientRegistry(inherit);
  KF_RegisterGradient(registry, "Exp", pass_through, &calls, status);
  KF_RegisterGradient(registry, "Sin", refuse, NULL, status);
  KF_RegisterGradient(registry, "Cos", NULL, NULL, status);
  KF_RegisterNotDifferentiable(registry, "Tanh", status);
  CHECK_OK(status);
  KF_RegisterNotDifferentiable(registry, "Exp", status);
  CHECK_CODE(status, TF_ALREADY_EXISTS);

  CHECK(value_of(slope_at_one(registry, "Exp")) == 1 && calls == 1);
  CHECK(slope_at_one(registry, "Tanh") == NULL);
  CHECK_OK(status);
  CHECK(slope_at_one(registry, "Sin") == NULL && strstr(TF_Message(status), "no slope here"));
  CHECK_CODE(status, TF_DATA_LOSS);
  CHECK(slope_at_one(registry, "Cos") == NULL && strstr(TF_Message(status), "Cos"));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  Handle usual = slope_at_one(registry, "Square");
  CHECK_CODE(status, inherit ? TF_OK : TF_NOT_FOUND);
  CHECK(inherit ? value_of(usual) == 2 : usual == NULL);
  KF_DeleteGradientRegistry(registry);
}

static void a_tape_works_in_a_trace(void) {
  TF_ExecutionContext* trace = TF_CreateFunction("slope_of_square", status);
  TF_AbstractTensor* x = TF_AddFunctionParameter(trace, TF_FLOAT, (TF_Shape){0, NULL}, status);
  KF_Tape* tape = KF_NewTape(false, NULL);
  KF_TapeWatchAbstract(tape, x, status);
  KF_TapeStart(tape, status);
  TF_AbstractOp* op = TF_NewAbstractOp(trace);
  TF_AbstractOpSetOpType(op, "Square", status);
  TF_OutputList *squares = TF_NewOutputList(), *results = TF_NewOutputList();
  TF_OutputListSetNumOutputs(squares, 1, status);
  TF_ExecuteOperation(op, 1, &x, squares, status);
  KF_TapeStop(tape, status);
  TF_AbstractTensor *y = TF_OutputListGet(squares, 0), *slope;
  KF_TapeAbstractGradient(tape, trace, NULL, &y, 1, NULL, &x, 1, &slope, status);
  CHECK_OK(status);
  TF_OutputListPushBack(results, slope, status);
  TF_AbstractFunction* function = TF_FinalizeFunction(trace, results, status);
  CHECK_OK(status);

  TF_ExecutionContext* eager = TF_NewEagerExecutionContext(TFE_NewContextOptions(), status);
  TF_ExecutionContextRegisterFunction(eager, function, status);
  context = TF_ExecutionContextGetTFEContext(eager, status);
  CHECK(value_of(apply("slope_of_square", scalar(5), NULL)) == 10);
}

static void a_tape_sees_through_a_function(void) {
  Handle x = scalar(5);
  KF_Tape* tape = recording(false, NULL, x);
  Handle y = apply("slope_of_square", x, NULL);
  KF_TapeStop(tape, status);
  CHECK(value_of(gradient(tape, y, x)) == 2);
}

int main(void) {
  start();
  paths_are_summed_and_a_plain_tape_answers_once();
  a_persistent_tape_takes_output_gradients();
  tapes_nest_and_one_that_records_can_be_deleted();
  a_registry_gives_the_gradients(false);
  a_registry_gives_the_gradients(true);
  a_tape_works_in_a_trace();
  a_tape_sees_through_a_function();
  puts("passed");
}
