#include "qc-process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define GRACE_SECONDS 1

static atomic_bool deferred;
static atomic_int received;

/* Safe in a signal handler, and without memory. Outputs have no name until they are complete, so
 * nothing is left behind. */
static G_NORETURN void
exit_now(int status, const char *cause, const char *detail)
{
  const char *parts[] = {"qcore: error: ", cause, detail, "\n"};

  for (gsize i = 0; i < G_N_ELEMENTS(parts); i++)
    if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
      break;
  _exit(status);
}

static void
on_interrupt(int number)
{
  if (!deferred)
    _exit(QC_EXIT_SIGNAL + number);
  if (!received) {
    received = number;
    alarm(GRACE_SECONDS);
  }
}

/* A single run of a large model cannot be stopped, and may take longer than anyone would wait. */
static void
on_grace_over(int number)
{
  exit_now(QC_EXIT_SIGNAL + received, "interrupted", "");
}

/* GLib and the C library abort without a message of ours when a small allocation fails. */
static void
on_abort(int number)
{
  if (errno == ENOMEM) /* NOLINT(bugprone-signal-handler): reading errno is safe */
    exit_now(EXIT_FAILURE, "out of memory", "");
}

/* GLib reports a failed vasprintf() by calling it again, until the stack overflows. This takes the
 * place of the C library's fortified form, which is the one that distributions' GLib calls. */
int format_or_exit(char **text, int level, const char *format,
                   va_list arguments) __asm__("__vasprintf_chk");
int plain_vasprintf(char **text, const char *format, va_list arguments) __asm__("vasprintf");

int
format_or_exit(char **text, int level, const char *format, va_list arguments)
{
  int length = plain_vasprintf(text, format, arguments);

  if (length < 0 && errno == ENOMEM)
    exit_now(EXIT_FAILURE, "out of memory", "");
  return length;
}

/* GLib aborts when it gets no memory or thread. GStreamer only warns of a thread that did not
 * start, and the pipeline would wait for it for ever. */
static GLogWriterOutput
write_log(GLogLevelFlags level, const GLogField *fields, gsize n_fields, gpointer unused)
{
  gboolean serious =
      (level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING)) != 0;

  for (gsize i = 0; serious && i < n_fields; i++) {
    if (!g_str_equal(fields[i].key, "MESSAGE") || fields[i].length >= 0)
      continue;

    const char *memory = strstr(fields[i].value, "failed to allocate");
    const char *thread = strstr(fields[i].value, "Error creating thread");
    if (memory)
      exit_now(EXIT_FAILURE, "out of memory: ", memory);
    if (thread)
      exit_now(EXIT_FAILURE, "the system refused a thread, or memory for one: ", thread);
  }
  return g_log_writer_default(level, fields, n_fields, NULL);
}

/* An output file would take a closed stream's descriptor, and receive what is printed. A read-only
 * /dev/null fails each write, as the closed stream does. */
static void
occupy_closed_streams(void)
{
  int fd;

  do
    fd = open("/dev/null", O_RDONLY);
  while (fd >= 0 && fd <= STDERR_FILENO);
  if (fd >= 0)
    close(fd);
}

void
qc_process_init(void)
{
  occupy_closed_streams();
  g_log_set_writer_func(write_log, NULL, NULL);
  signal(SIGABRT, on_abort);
  signal(SIGINT, on_interrupt);
  signal(SIGTERM, on_interrupt);
  /* Under nohup, it stays ignored. */
  if (signal(SIGHUP, on_interrupt) == SIG_IGN)
    signal(SIGHUP, SIG_IGN);
  /* A write past `ulimit -f` then fails, as on a full disk. */
  signal(SIGXFSZ, SIG_IGN);
}

void
qc_process_defer_signals(void)
{
  signal(SIGALRM, on_grace_over);
  deferred = TRUE;
}

int
qc_process_get_signal(void)
{
  return received;
}

void
qc_process_dismiss_signal(void)
{
  alarm(0);
  received = 0;
}
