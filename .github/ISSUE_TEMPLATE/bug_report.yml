name: Bug report
description: A wrong answer, an error, a crash, or something far slower than in TensorFlow
body:
  - type: textarea
    id: program
    attributes:
      label: A small program that shows the fault
      render: python
    validations:
      required: true
  - type: textarea
    id: outcome
    attributes:
      label: What it does, and what you expected
      description: Include the whole traceback. Does it also happen with `KEENFLOW_JIT=0`?
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: The output of `keenflow doctor`
      render: text
    validations:
      required: true
