# These programs are run by the Python tests beside them, which choose the driver.
executable('conformance', 'conformance.c', '../cpu/cases.c', dependencies: [qcore_dep, m_dep])
