/* The worker pool, through its loops and job queues. */
#include "base/qc-error.h"
#include "threads/qc-job-queue.h"
#include "threads/qc-parallel.h"
#include "threads/qc-processors.h"

#include <glib/gstdio.h>
#include <stdatomic.h>
#include <sys/wait.h>

#define THREADS 3
#define COUNT 200

typedef struct {
  atomic_int visits[COUNT], busy[THREADS];
  atomic_int running, n_begun;
  GCancellable *cancellable;
} Tally;

static gboolean
count_visit(gpointer data, guint index, guint thread, GError **error)
{
  Tally *tally = data;

  g_assert_cmpuint(thread, <, THREADS);
  g_assert_cmpint(tally->busy[thread]++, ==, 0);
  tally->visits[index]++;
  g_thread_yield();
  tally->busy[thread]--;
  return TRUE;
}

static gboolean
run_inner_loop(gpointer data, guint index, guint thread, GError **error)
{
  Tally tally = {0};

  g_assert_true(qc_parallel_map(THREADS, COUNT, count_visit, &tally, NULL, NULL));
  for (int i = 0; i < COUNT; i++)
    g_assert_cmpint(tally.visits[i], ==, 1);
  return TRUE;
}

static void
test_nested_loops_visit_each_index_once(void)
{
  g_assert_true(qc_parallel_map(THREADS, 12, run_inner_loop, NULL, NULL, NULL));
  g_assert_true(qc_parallel_map(THREADS, 0, run_inner_loop, NULL, NULL, NULL));
}

static gboolean
fail_from_ten(gpointer data, guint index, guint thread, GError **error)
{
  if (index < 10)
    return TRUE;
  if (index == 10)
    g_usleep(1000);
  return qc_fail(error, QC_ERROR_FAILED, "%u", index);
}

static void
test_the_lowest_failure_is_reported(void)
{
  g_autoptr(GError) error = NULL;

  g_assert_false(qc_parallel_map(THREADS, COUNT, fail_from_ten, NULL, NULL, &error));
  g_assert_cmpstr(error->message, ==, "10");
}

static gboolean
cancel(gpointer data, guint index, guint thread, GError **error)
{
  Tally *tally = data;

  tally->n_begun++;
  g_cancellable_cancel(tally->cancellable);
  return TRUE;
}

static void
test_cancelling_ends_a_loop(void)
{
  g_autoptr(GCancellable) cancellable = g_cancellable_new();
  g_autoptr(GError) error = NULL;
  Tally tally = {.cancellable = cancellable};

  g_assert_false(qc_parallel_map(THREADS, COUNT, cancel, &tally, cancellable, &error));
  g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
  g_assert_cmpint(tally.n_begun, <=, THREADS);
}

/* Returns only once THREADS calls are under way together. */
static gboolean
meet(gpointer data, guint index, guint thread, GError **error)
{
  Tally *tally = data;

  for (tally->n_begun++; tally->n_begun < THREADS;)
    g_usleep(100);
  return TRUE;
}

static void
test_loops_get_their_threads(void)
{
  Tally tally = {0};

  g_assert_true(qc_parallel_map(THREADS, THREADS, meet, &tally, NULL, NULL));
}

static gboolean
fail_if_odd(gpointer job, gpointer user_data, GError **error)
{
  Tally *tally = user_data;

  g_assert_cmpint(++tally->running, <=, 2);
  g_usleep(*(int *)job % 3 * 100);
  tally->running--;
  if (*(int *)job % 2 == 1)
    return qc_fail(error, QC_ERROR_FAILED, "odd");
  return TRUE;
}

static void
test_jobs_are_bounded_and_in_order(void)
{
  Tally tally = {0};
  g_autoptr(QcJobQueue) queue = qc_job_queue_new(2, fail_if_odd, g_free, &tally);

  for (int i = 0; i < COUNT; i++)
    qc_job_queue_push(queue, g_memdup2(&i, sizeof i));
  for (int i = 0; i < COUNT / 2; i++) {
    g_autofree int *job = NULL;
    g_assert_cmpint(qc_job_queue_pop(queue, (gpointer *)&job, NULL), ==, i % 2 == 0);
    g_assert_cmpint(*job, ==, i);
  }
  g_assert_cmpuint(qc_job_queue_get_length(queue), ==, COUNT / 2);
}

G_GNUC_UNUSED static gboolean
wait_for_release(gpointer job, gpointer released, GError **error)
{
  while (!*(atomic_bool *)released)
    g_usleep(100);
  return TRUE;
}

static void
test_a_forked_child_has_workers(void)
{
#ifdef __SANITIZE_THREAD__
  g_test_skip("ThreadSanitizer does not allow threads after a fork");
#else
  atomic_bool released = FALSE;
  g_autoptr(QcJobQueue) queue = qc_job_queue_new(2, wait_for_release, g_free, &released);
  int status;

  qc_job_queue_push(queue, NULL);
  pid_t child = fork();
  if (child == 0) {
    gpointer job;
    test_loops_get_their_threads();
    test_jobs_are_bounded_and_in_order();
    /* The parent's job is lost here: that is an error, and no hang. */
    _exit(qc_job_queue_pop(queue, &job, NULL));
  }
  g_assert_cmpint(waitpid(child, &status, 0), ==, child);
  g_assert_cmpint(status, ==, 0);
  released = TRUE;
#endif
}

static void
put(const char *name, const char *text)
{
  g_autofree char *path = g_build_filename(g_get_user_cache_dir(), name, NULL);
  g_autofree char *folder = g_path_get_dirname(path);

  g_mkdir_with_parents(folder, 0700);
  g_assert_true(g_file_set_contents(path, text, -1, NULL));
}

static void
test_cgroup_quotas(void)
{
  const char *mount = g_get_user_cache_dir();

  put("pod/cpu.max", "250000 100000\n");
  put("pod/free/cpu.max", "max 100000\n");
  put("pod/tight/cpu.max", "50000 100000\n");
  g_assert_cmpuint(qc_cgroup_read_cpu_limit("0::/\n", mount), ==, G_MAXUINT);
  g_assert_cmpuint(qc_cgroup_read_cpu_limit("0::/pod/free\n", mount), ==, 3);
  g_assert_cmpuint(qc_cgroup_read_cpu_limit("0::/pod/tight\n", mount), ==, 1);

  const char *docker = "5:cpuset:/docker/1f\n4:cpu,cpuacct:/docker/1f\n0::/\n";
  put("cpu/cpu.cfs_period_us", "100000\n");
  put("cpu/cpu.cfs_quota_us", "-1\n");
  g_assert_cmpuint(qc_cgroup_read_cpu_limit(docker, mount), ==, G_MAXUINT);
  put("cpu/cpu.cfs_quota_us", "200000\n");
  g_assert_cmpuint(qc_cgroup_read_cpu_limit(docker, mount), ==, 2);
  g_assert_cmpuint(qc_cgroup_read_cpu_limit("5:cpuset:/\n", mount), ==, G_MAXUINT);
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
  g_test_add_func("/loops/nested", test_nested_loops_visit_each_index_once);
  g_test_add_func("/loops/failure", test_the_lowest_failure_is_reported);
  g_test_add_func("/loops/cancel", test_cancelling_ends_a_loop);
  g_test_add_func("/loops/threads", test_loops_get_their_threads);
  g_test_add_func("/jobs/order", test_jobs_are_bounded_and_in_order);
  g_test_add_func("/fork", test_a_forked_child_has_workers);
  g_test_add_func("/processors/cgroups", test_cgroup_quotas);
  return g_test_run();
}
