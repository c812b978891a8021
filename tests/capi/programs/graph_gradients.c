/* Gradients as nodes, and a model that they train. */
#include "graphs.h"

static void derivatives(void) {
  TF_Graph* graph = TF_NewGraph();
  float elements[] = {0.5, -0.25, 0.125}, weights[] = {1, 10, 100};
  TF_Output x = placeholder(graph, "x", TF_FLOAT, -1, NULL), w = scalar(graph, "w", 2);
  TF_Output product = binary(graph, "Mul", "product", x, w);
  TF_Output y = unary(graph, "Tanh", "y", product), z = unary(graph, "Square", "z", x);
  TF_Output ys[] = {y, z}, xs[] = {x, w, product}, found[3], second, weighed;
  TF_Output seed = constant(graph, "seed", floats(3, weights));
  TF_AddGradients(graph, ys, 2, xs, 3, NULL, status, found);
  CHECK_OK(status);
  TF_AddGradientsWithPrefix(graph, "weighed", &z, 1, &x, 1, &seed, status, &weighed);
  CHECK_OK(status);
  TF_AddGradients(graph, &weighed, 1, &x, 1, NULL, status, &second);
  CHECK_OK(status);
  printf("%.10s %.12s %.8s\n", TF_OperationName(found[0].oper), TF_OperationName(second.oper),
         TF_OperationName(weighed.oper));
  TF_Session* session = new_session(graph);
  TF_Tensor* value = floats(3, elements);
  for (int i = 0; i < 3; i++) show_run("first", session, 1, &x, &value, found[i]);
  show_run("second", session, 1, &x, &value, second);
  show_run("weighed", session, 1, &x, &value, weighed);
  TF_AddGradientsWithPrefix(graph, "weighed", &z, 1, &x, 1, NULL, status, &weighed);
  show_code("prefix in use", status);
  TF_AddGradients(graph, &z, 1, &w, 1, NULL, status, &weighed);
  show_code("unconnected", status);
  TF_DeleteTensor(value);
  end_session(session);
  TF_DeleteGraph(graph);
}

static void training(void) {
  TF_Graph* graph = TF_NewGraph();
  float zeros[] = {0, 0}, goal[] = {3, -1};
  TF_Output v = variable(graph, "VariableV2", "v", 2), gradient;
  TF_Output start = binary(graph, "Assign", "start", v, constant(graph, "zeros", floats(2, zeros)));
  TF_Output error = binary(graph, "Sub", "error", v, constant(graph, "goal", floats(2, goal)));
  TF_Output squares = unary(graph, "Square", "squares", error);
  TF_Output loss = binary(graph, "Mean", "loss", squares, integer(graph, "axis", 0));
  TF_AddGradients(graph, &loss, 1, &v, 1, NULL, status, &gradient);
  CHECK_OK(status);
  TF_Output rate = scalar(graph, "rate", 0.25);
  TF_OperationDescription* description = on_two(graph, "ApplyGradientDescent", "step", v, rate);
  TF_AddInput(description, gradient);
  TF_Output step = finished(description);
  TF_Session* session = new_session(graph);
  run_target(session, start);
  for (int i = 0; i < 6; i++) {
    show_fetch("loss", session, loss);
    run_target(session, step);
    CHECK_OK(status);
  }
  show_fetch("trained", session, v);
  end_session(session);
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  derivatives();
  training();
}
