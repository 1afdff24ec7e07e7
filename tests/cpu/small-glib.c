/* Just enough of GLib to link the kernel test for another processor, so that arm.sh needs no
 * packages of a foreign architecture. */
#define _GNU_SOURCE /* for vasprintf() */

#include "threads/qc-workers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Parentheses around a name keep GLib's macro of that name away. */
/* clang-format off */

/* Memory */

gpointer (g_malloc0_n)(gsize count, gsize size) { return calloc(count, size); }
gpointer (g_malloc_n)(gsize count, gsize size) { return calloc(count, size); }
gpointer (g_malloc0)(gsize size) { return calloc(1, size); }
gpointer (g_malloc)(gsize size) { return malloc(size); }
gpointer (g_try_malloc0)(gsize size) { return calloc(1, size); }
gpointer (g_try_malloc0_n)(gsize count, gsize size) { return calloc(count, size); }
gpointer (g_try_malloc_n)(gsize count, gsize size) { return calloc(count, size); }
void (g_free)(gpointer block) { free(block); }
gchar *(g_strdup)(const gchar *text) { return strdup(text); }
void (g_aligned_free)(gpointer block) { free(block); }

/* Tensors never read their GBytes's size or share it, so the data can stand for it. */
GBytes *(g_bytes_new_take)(gpointer data, gsize size) { return data; }
gconstpointer (g_bytes_get_data)(GBytes *bytes, gsize *size) { return bytes; }
void (g_bytes_unref)(GBytes *bytes) { free(bytes); }

/* Threads. In place of the worker pool, each piece of work gets a thread. */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void (g_cond_init)(GCond *c) { pthread_cond_init(c->p = malloc(sizeof(pthread_cond_t)), NULL); }
void (g_cond_clear)(GCond *c) { free(c->p); }
void (g_cond_signal)(GCond *c) { pthread_cond_signal(c->p); }
void qc_workers_lock(void) { pthread_mutex_lock(&lock); }
void qc_workers_unlock(void) { pthread_mutex_unlock(&lock); }
void qc_workers_wait(GCond *c) { pthread_cond_wait(c->p, &lock); }
gboolean qc_workers_are_overloaded(void) { return FALSE; }
guint qc_workers_count_forks(void) { return 0; }
gboolean qc_workers_withdraw(QcWork *work) { return FALSE; }
gboolean qc_workers_wake(guint threads, GError **error) { return TRUE; }
gboolean (g_once_init_enter)(volatile void *place) { return *(volatile gsize *)place == 0; }
void (g_once_init_leave)(volatile void *place, gsize value) { *(volatile gsize *)place = value; }

/* The environment */

const gchar *(g_getenv)(const gchar *name) { return getenv(name); }
void (g_test_set_nonfatal_assertions)(void) {}

/* clang-format on */

gpointer
g_aligned_alloc0(gsize count, gsize size, gsize alignment)
{
  return memset(aligned_alloc(alignment, count * size), 0, count * size);
}

gpointer
g_memdup2(gconstpointer data, gsize size)
{
  return data ? memcpy(malloc(size), data, size) : NULL;
}

static void *
run_work(void *data)
{
  QcWork *work = data;

  qc_workers_lock();
  work->run(work);
  qc_workers_unlock();
  return NULL;
}

void
qc_workers_submit(QcWork *work)
{
  pthread_t thread;

  if (pthread_create(&thread, NULL, run_work, work) != 0)
    abort();
  pthread_detach(thread);
}

gint64
g_get_monotonic_time(void)
{
  struct timespec now;

  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / 1000;
}

/* Counted blocks */

typedef struct {
  _Alignas(16) atomic_int count;
} BoxHeader;

gpointer
g_atomic_rc_box_alloc0(gsize size)
{
  return g_atomic_rc_box_acquire((BoxHeader *)calloc(1, sizeof(BoxHeader) + size) + 1);
}

gpointer(g_atomic_rc_box_acquire)(gpointer block)
{
  ((BoxHeader *)block)[-1].count++;
  return block;
}

void
g_atomic_rc_box_release_full(gpointer block, GDestroyNotify clear)
{
  BoxHeader *header = (BoxHeader *)block - 1;

  if (--header->count > 0)
    return;
  if (clear)
    clear(block);
  free(header);
}

void
g_atomic_rc_box_release(gpointer block)
{
  g_atomic_rc_box_release_full(block, NULL);
}

/* Containers */

typedef struct {
  GArray array;
  guint element_size;
  GDestroyNotify clear;
} Array;

GArray *
g_array_new(gboolean terminated, gboolean zeroed, guint element_size)
{
  Array *self = calloc(1, sizeof *self);

  self->element_size = element_size;
  return &self->array;
}

void
g_array_set_clear_func(GArray *array, GDestroyNotify clear)
{
  ((Array *)array)->clear = clear;
}

/* Only grows. */
GArray *
g_array_set_size(GArray *array, guint length)
{
  gsize size = ((Array *)array)->element_size;

  array->data = realloc(array->data, length * size);
  memset(array->data + array->len * size, 0, (length - array->len) * size);
  array->len = length;
  return array;
}

GArray *
g_array_append_vals(GArray *array, gconstpointer values, guint count)
{
  gsize size = ((Array *)array)->element_size;

  g_array_set_size(array, array->len + count);
  memcpy(array->data + (array->len - count) * size, values, count * size);
  return array;
}

void
g_array_unref(GArray *array)
{
  const Array *self = (Array *)array;

  for (gsize i = 0; self->clear && i < array->len; i++)
    self->clear(array->data + i * self->element_size);
  free(array->data);
  free(array);
}

GSList *
g_slist_prepend(GSList *list, gpointer data)
{
  return memcpy(malloc(sizeof *list), &(GSList){data, list}, sizeof *list);
}

void
g_slist_free_full(GSList *list, GDestroyNotify free_data)
{
  for (GSList *next; list; list = next) {
    next = list->next;
    free_data(list->data);
    free(list);
  }
}

/* A set, as a list. */
struct _GHashTable {
  GSList *keys;
  GEqualFunc equal;
  GDestroyNotify free_key;
};

GHashTable *
g_hash_table_new_full(GHashFunc hash, GEqualFunc equal, GDestroyNotify free_key,
                      GDestroyNotify free_value)
{
  return g_memdup2(&(GHashTable){NULL, equal, free_key}, sizeof(GHashTable));
}

gboolean
g_hash_table_add(GHashTable *set, gpointer key)
{
  set->keys = g_slist_prepend(set->keys, key);
  return TRUE;
}

gpointer
g_hash_table_lookup(GHashTable *set, gconstpointer key)
{
  for (GSList *link = set->keys; link; link = link->next)
    if (set->equal(link->data, key))
      return link->data;
  return NULL;
}

void
g_hash_table_unref(GHashTable *set)
{
  g_slist_free_full(set->keys, set->free_key);
  free(set);
}

/* Tests, which run as they are added. Arguments are the paths of those to run. */

static char **chosen_paths;

void(g_test_init)(int *argc, char ***argv, ...)
{
  setlinebuf(stdout);
  chosen_paths = *argv + 1;
}

gchar *
g_strdup_printf(const gchar *format, ...)
{
  va_list arguments;
  char *text;

  va_start(arguments, format);
  if (vasprintf(&text, format, arguments) < 0)
    abort();
  va_end(arguments);
  return text;
}

static int n_failures;

#define DEFINE_REPORT(name, prefix, failures) \
  void name(const char *format, ...)          \
  {                                           \
    va_list arguments;                        \
    va_start(arguments, format);              \
    printf(prefix);                           \
    vprintf(format, arguments);               \
    printf("\n");                             \
    va_end(arguments);                        \
    n_failures += (failures);                 \
  }

DEFINE_REPORT(g_test_message, "# ", 0)
DEFINE_REPORT(g_test_fail_printf, "# failed: ", 1)
/* The emulated processor has all that the tests need. */
DEFINE_REPORT(g_test_skip_printf, "# skipped: ", 1)

void
g_assertion_message(const char *domain, const char *file, int line, const char *function,
                    const char *message)
{
  g_test_fail_printf("%s:%d: %s", file, line, message);
}

void
g_test_add_data_func(const char *path, gconstpointer data, GTestDataFunc test)
{
  int before = n_failures;
  char **chosen = chosen_paths;

  while (*chosen && strcmp(*chosen, path) != 0)
    chosen++;
  if (*chosen_paths && !*chosen)
    return;
  test(data);
  printf("%s %s\n", n_failures == before ? "ok" : "not ok", path);
}

int
g_test_run(void)
{
  return n_failures > 0;
}
