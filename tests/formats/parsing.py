"""Makes functions of the texts in `tests.formats.texts`."""

from google.protobuf import text_format

from keenflow import runtime
from keenflow.formats import messages


def serialized(text, message="FunctionDef"):
    return text_format.Parse(text, getattr(messages, message)()).SerializeToString()


def parsed(text):
    return runtime.Function.parse(serialized(text))


def context_with(functions, **options):
    context = runtime.Context(**options)
    for function in functions:
        context.add_function(parsed(function) if isinstance(function, str) else function)
    return context
