#pragma once

#include <glib.h>

/* A fast hash that tells versions of a file apart; it is no defence against forgery. Stored files
 * hold its results, so it must never change. Chain calls through `seed`. */
guint64 qc_hash(guint64 seed, gconstpointer data, gsize size);
