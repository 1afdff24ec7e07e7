/* replay TARGET FILE...: runs inputs as the fuzzer does, and prints what became of each. */
#include "targets.h"

#include "base/qc-file.h"

#include <stdio.h>

int
main(int argc, char **argv)
{
  const Target *target = find_target(argv[1]);

  for (int i = 2; i < argc; i++) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes = qc_file_read(argv[i], &error);
    g_assert_no_error(error);
    error = try_input(target, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    puts(error ? g_strdelimit(error->message, "\n", ' ') : "taken");
  }
  return 0;
}
