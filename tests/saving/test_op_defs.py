"""The OpDefs by which a graph checks its nodes."""

from keenflow.core.op import all_ops
from keenflow.formats import reading
from keenflow.saving.graphs import op_defs


def test_each_node_that_the_reader_handles_has_an_op_def_with_its_outputs():
    only_from_optimizers = ("_", "Fused", "BatchNormWith", "ApplyKeras")
    for name in reading._HOMES:
        if not name.startswith(only_from_optimizers):
            stated = [arg.name for arg in op_defs.find_op_def(name).output_arg]
            assert stated[:1] in ([], reading.find_handler(name).outputs[:1]), name


def test_every_argument_names_attributes_that_its_op_def_declares():
    found = op_defs.all_op_defs()
    assert len(found) > len(all_ops())
    for op_def in found:
        kinds = {attr.name: attr.type for attr in op_def.attr}
        for arg in (*op_def.input_arg, *op_def.output_arg):
            named = {
                "type": arg.type_attr,
                "int": arg.number_attr,
                "list(type)": arg.type_list_attr,
            }
            assert arg.type or arg.type_attr or arg.type_list_attr, op_def.name
            assert all(kinds[name] == kind for kind, name in named.items() if name), op_def.name
