/* libFuzzer's entry points. QCORE_FUZZ_TARGET names the target. */
#include "mutate.h"
#include "targets.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const guint8 *data, size_t size);
size_t LLVMFuzzerCustomMutator(guint8 *data, size_t size, size_t max_size, unsigned seed);

static const Target *target;

int
LLVMFuzzerInitialize(const int *argc, char ***argv)
{
  target = find_target(g_getenv("QCORE_FUZZ_TARGET"));
  /* libFuzzer only follows the modules that are loaded by now. */
  g_strfreev(qc_registry_list(QC_TYPE_IMPORTER));
  return 0;
}

int
LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
  g_autoptr(GError) refusal = try_input(target, data, size);

  return 0;
}

size_t
LLVMFuzzerCustomMutator(guint8 *data, size_t size, size_t max_size, unsigned seed)
{
  gboolean is_json =
      g_str_has_suffix(target->files[0], ".json") && measure_first_file(data, size) > 0;

  if (!(target->starts_with_protobuf || is_json) || seed % 4 == 0)
    return LLVMFuzzerMutate(data, size, max_size);

  g_autoptr(GRand) random = g_rand_new_with_seed(seed);
  gsize length = measure_first_file(data, size);
  g_autoptr(GByteArray) input = g_byte_array_append(g_byte_array_new(), data, length);
  if (is_json)
    mutate_json(input, random);
  else
    mutate_message(input, random);
  g_byte_array_append(input, data + length, size - length);
  if (input->len == 0 || input->len > max_size)
    return size;
  memcpy(data, input->data, input->len);
  return input->len;
}
