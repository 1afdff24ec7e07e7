#pragma once

#include <glib.h>

/* libFuzzer's own mutation. */
size_t LLVMFuzzerMutate(guint8 *data, size_t size, size_t max_size);

/* Changes one field of a protocol buffer, at any depth, and keeps the lengths around it right. */
void mutate_message(GByteArray *message, GRand *random);
