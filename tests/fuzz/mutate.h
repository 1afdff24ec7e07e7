#pragma once

#include <glib.h>

/* libFuzzer's own mutation. */
size_t LLVMFuzzerMutate(guint8 *data, size_t size, size_t max_size);

/* Changes one field of a protocol buffer, at any depth, and keeps the lengths around it right. */
void mutate_message(GByteArray *message, GRand *random);
/* Replaces one token of a text that is not empty, by another of its own or by an odd value. */
void mutate_json(GByteArray *text, GRand *random);
