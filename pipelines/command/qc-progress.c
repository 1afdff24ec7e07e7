#include "qc-progress.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR_WIDTH 24
#define LINE_INTERVAL (10 * G_USEC_PER_SEC)
#define CLEAR_LINE "\r\033[K"

void
qc_progress_init(QcProgress *self)
{
  gint64 now = g_get_monotonic_time();

  *self = (QcProgress){
      .on_terminal = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0,
      .started = now,
      .last_line = now,
  };
}

static void
append_bar(GString *line, double fraction)
{
  g_string_append_c(line, '[');
  for (int cell = 0; cell < BAR_WIDTH; cell++)
    g_string_append_c(line, cell < fraction * BAR_WIDTH ? '#' : '-');
  g_string_append(line, "] ");
}

static void
append_figures(GString *line, guint64 done, guint64 total, double fraction, double seconds)
{
  g_string_append_printf(line, "%" G_GUINT64_FORMAT, done);
  if (total > 0)
    g_string_append_printf(line, "/%" G_GUINT64_FORMAT, total);
  g_string_append_printf(line, " samples, %.1f/s", done / seconds);
  if (fraction >= 1) {
    g_string_append(line, ", finishing");
  } else if (fraction > 0) {
    long left = lround(ceil(seconds * (1 - fraction) / fraction));
    g_string_append_printf(line, ", %ld:%02ld left", left / 60, left % 60);
  }
}

/* A line that wraps could not be drawn over. */
static int
usable_width(void)
{
  struct winsize size;

  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

void
qc_progress_show(QcProgress *self, guint64 done, guint64 total, double fraction)
{
  gint64 now = g_get_monotonic_time();
  g_autoptr(GString) line = g_string_new(NULL);

  if (self->on_terminal && fraction >= 0)
    append_bar(line, self->finished > 0 ? self->finished : fraction);
  append_figures(line, done, total, fraction, (double)MAX(now - self->started, 1) / G_USEC_PER_SEC);
  if (self->finished > 0)
    g_string_append_printf(line, ": %.0f%%", 100 * self->finished);
  if (self->on_terminal) {
    fprintf(stderr, CLEAR_LINE "%.*s", usable_width(), line->str);
    self->shown = TRUE;
  } else if (done > 0 && now - self->last_line >= LINE_INTERVAL) {
    fprintf(stderr, "%s\n", line->str);
    self->last_line = now;
  }
}

void
qc_progress_hide(QcProgress *self)
{
  if (self->shown)
    fputs(CLEAR_LINE, stderr);
  self->shown = FALSE;
}
