# Python's own functions come from the interpreter that loads this.
python_library = shared_library('qcore-python', 'qc-python-arrays.c',
  dependencies: qcore_dep,
  gnu_symbol_visibility: 'hidden',
  override_options: 'b_lundef=false',
)
