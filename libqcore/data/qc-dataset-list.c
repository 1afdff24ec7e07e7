/* Lists of images, one on a line. File names can hold any separator, so the way to split a line is
 * the one that gives an existing file. */
#include "data/qc-dataset-private.h"

#include "base/qc-data-error.h"
#include "base/qc-text-lines.h"
#include "image/qc-decode.h"

/* In the order in which they are tried. No line has a '\n', so that one takes the line whole. */
static const char separators[] = "\n\t,;| ";

/* Headings of a column of labels, the likeliest first, in lower case and with letters only. */
static const char *const label_headings[] = {"labelid",   "labelindex",  "classid",  "classindex",
                                             "classidx",  "categoryid",  "label",    "labels",
                                             "class",     "target",      "category", "labelname",
                                             "classname", "groundtruth", "gt",       "y"};

typedef struct {
  char separator;
  guint column; /* of the path */
} Form;

typedef struct {
  const char *list, *root;
  char **lines;
  Form form;                    /* of the latest line whose file exists */
  GStrv headings;               /* NULL without a header row */
  guint number_line, name_line; /* the first with a label of each kind, from 1; 0 if none */
  const char *first_label;
} Reader;

/* Takes a field in double quotes, in which a doubled quote stands for one. */
static const char *
take_quoted(const char *text, GString *field)
{
  for (text++; *text && (text[0] != '"' || text[1] == '"'); text++) {
    text += *text == '"';
    g_string_append_c(field, *text);
  }
  return *text ? text + 1 : text;
}

/* The end of a leading file name such as "my cat, asleep.jpg", or NULL. */
static const char *
find_end_of_name(const char *line, char separator)
{
  for (const char *end = strchr(line, separator); end; end = strchr(end + 1, separator))
    if (qc_has_image_extension(line, end - line))
      return end;
  return qc_has_image_extension(line, strlen(line)) ? line + strlen(line) : NULL;
}

static const char *
find_end_of_field(const char *text, guint index, Form form)
{
  const char *end = index == form.column ? find_end_of_name(text, form.separator) : NULL;

  if (end)
    return end;
  /* Spaces can belong to a path, and to a label after it such as "great white shark". */
  if (form.separator != ' ' || index < form.column ||
      (index > form.column && g_ascii_isdigit(*text)))
    end = strchr(text, form.separator);
  else if (index == 0)
    end = strrchr(text, ' ');
  return end ? end : text + strlen(text);
}

static GStrv
split_line(const char *text, Form form)
{
  g_autoptr(GStrvBuilder) fields = g_strv_builder_new();

  for (guint index = 0;; index++) {
    g_autoptr(GString) field = g_string_new(NULL);

    text += strspn(text, " ");
    gboolean quoted = *text == '"';
    if (quoted)
      text = take_quoted(text, field);

    const char *end = quoted ? text + strcspn(text, (char[]){form.separator, '\0'})
                             : find_end_of_field(text, index, form);
    g_string_append_len(field, text, end - text);
    g_strv_builder_add(fields, g_strstrip(field->str));
    if (!*end)
      return g_strv_builder_end(fields);
    text = end + 1;
  }
}

static const char *
field_at(GStrv fields, guint index)
{
  return index < g_strv_length(fields) ? fields[index] : "";
}

static char *
locate(const Reader *self, const char *name)
{
  char *path = g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(self->root, name, NULL);

  if (!strchr(name, '\\') || g_file_test(path, G_FILE_TEST_EXISTS))
    return path;
  g_free(path);
  g_autofree char *forward = g_strdelimit(g_strdup(name), "\\", '/');
  return locate(self, forward);
}

static gboolean
names_a_file(const Reader *self, const char *line, Form form)
{
  g_auto(GStrv) fields = split_line(line, form);
  g_autofree char *path = locate(self, field_at(fields, form.column));

  return g_file_test(path, G_FILE_TEST_IS_REGULAR) && qc_data_is_image(path);
}

/* Whether the line names an existing image. If so, self->form says how. */
static gboolean
find_form(Reader *self, const char *line)
{
  enum {
    MAX_COLUMNS = 32
  };

  if (names_a_file(self, line, self->form))
    return TRUE;
  for (const char *separator = separators; *separator; separator++) {
    const char *rest = line;
    for (Form form = {*separator, 0}; rest && form.column < MAX_COLUMNS; form.column++) {
      if (names_a_file(self, line, form)) {
        self->form = form;
        return TRUE;
      }
      rest = strchr(rest + (form.column > 0), *separator);
    }
  }
  return FALSE;
}

static gboolean
is_blank(const char *line)
{
  return line[strspn(line, separators)] == '\0';
}

static int
find_label_heading(GStrv headings)
{
  for (guint i = 0; i < G_N_ELEMENTS(label_headings); i++)
    for (int column = 0; headings[column]; column++) {
      g_autoptr(GString) letters = g_string_new(NULL);

      for (const char *c = headings[column]; *c; c++)
        if (g_ascii_isalpha(*c))
          g_string_append_c(letters, g_ascii_tolower(*c));
      if (g_str_equal(letters->str, label_headings[i]))
        return column;
    }
  return -1;
}

/* Without a heading to go by: the only other field, or else the only number after the path. */
static gboolean
guess_label(const Reader *self, GStrv fields, const char **label)
{
  const char *before = NULL, *after = NULL, *number = NULL;
  int n_before = 0, n_after = 0, n_numbers = 0;

  for (guint column = 0; fields[column]; column++) {
    if (!*fields[column] || column == self->form.column)
      continue;
    if (column < self->form.column) {
      before = fields[column];
      n_before++;
      continue;
    }
    after = fields[column];
    n_after++;
    if (qc_label_is_class_number(after)) {
      number = after;
      n_numbers++;
    }
  }
  if (self->headings) { /* which name no label: "id,file" and "file,width,height" have none */
    *label = n_after == 1 ? after : NULL;
    return TRUE;
  }
  if (n_after == 0) {
    *label = before;
    return n_before <= 1;
  }
  *label = n_after == 1 ? after : number;
  return n_after == 1 || n_numbers == 1;
}

static gboolean
means_no_label(const char *label)
{
  static const char *const marks[] = {"",     "-",   "?",   "-1",   "-1.0", "NA", "N/A",
                                      "#N/A", "NaN", "nan", "NULL", "null", NULL};

  return !label || g_strv_contains(marks, label);
}

static gboolean
check_label(Reader *self, const char *label, guint line, GError **error)
{
  double value;
  gboolean number = qc_label_parse_number(label, &value);
  guint *first = number ? &self->number_line : &self->name_line;

  if (number && !qc_label_is_class_number(label))
    return qc_data_invalid(self->list, error, "line %u: the label %s is not a whole number from 0",
                           line, label);
  if (!self->first_label)
    self->first_label = label;
  if (*first == 0)
    *first = line;
  if (self->number_line && self->name_line)
    return qc_data_invalid(self->list, error,
                           "line %u: the label '%s' is a %s, but '%s' on line %u is not; use "
                           "numbers or names throughout",
                           line, label, number ? "number" : "name", self->first_label,
                           MIN(self->number_line, self->name_line));
  return TRUE;
}

static gboolean
read_label(Reader *self, GStrv fields, guint line, char **name, GError **error)
{
  int column = self->headings ? find_label_heading(self->headings) : -1;
  const char *label = column >= 0 ? field_at(fields, column) : NULL;

  if (column < 0 && !guess_label(self, fields, &label))
    return qc_data_invalid(self->list, error,
                           "line %u: several columns could be the label; add a header row that "
                           "calls one of them 'label'",
                           line);
  if (means_no_label(label))
    return TRUE;
  *name = g_strdup(label);
  return check_label(self, *name, line, error);
}

/* A line whose file is missing is kept, so that it is reported by name when its turn comes. */
static gboolean
read_line(Reader *self, guint index, GArray *entries, GError **error)
{
  const char *line = self->lines[index];
  gboolean exists = find_form(self, line);
  g_auto(GStrv) fields = split_line(line, self->form);
  const char *name = field_at(fields, self->form.column);
  gboolean image = exists || qc_has_image_extension(name, strlen(name));

  if (!exists && line[strspn(line, " \t")] == '#' && (image || entries->len > 0))
    return TRUE;
  if (!image && entries->len == 0) { /* a title, or the header row */
    g_strfreev(self->headings);
    self->headings = split_line(line + strspn(line, "#"), (Form){self->form.separator, G_MAXUINT});
    if (g_strv_length(self->headings) < 2)
      g_clear_pointer(&self->headings, g_strfreev);
    return TRUE;
  }

  QcDatasetEntry entry = {.path = locate(self, *name ? name : line)};
  gboolean valid = !image || read_label(self, fields, index + 1, &entry.label_name, error);
  g_array_append_val(entries, entry);
  return valid;
}

static gboolean
report_no_images(const Reader *self, GError **error)
{
  g_autofree char *root = g_filename_display_name(self->root);

  for (guint i = 0; self->lines[i]; i++)
    for (const char *separator = separators; *separator; separator++) {
      g_auto(GStrv) fields = split_line(self->lines[i], (Form){*separator, 0});
      if (qc_has_image_extension(fields[0], strlen(fields[0])))
        return qc_data_invalid(self->list, error,
                               "none of the listed images exists: '%s' on line %u is not in '%s'; "
                               "set root to the folder that the paths start from",
                               fields[0], i + 1, root);
    }
  return qc_data_invalid(self->list, error, "is not an image, and lists no images");
}

gboolean
qc_dataset_read_list(const char *list, const char *root, GArray *entries, GError **error)
{
  g_auto(GStrv) lines = qc_text_read_lines(list, "neither an image nor a list", error);
  Reader reader = {.list = list, .root = root, .lines = lines, .form = {'\n', 0}};
  gboolean found = FALSE, valid = TRUE;

  if (!lines)
    return FALSE;
  /* The first line that works tells how to split the header, and missing files ahead of it. */
  for (guint i = 0; lines[i] && !found; i++)
    found = find_form(&reader, lines[i]);
  if (!found)
    return report_no_images(&reader, error);
  for (guint i = 0; lines[i] && valid; i++)
    valid = is_blank(lines[i]) || read_line(&reader, i, entries, error);
  g_strfreev(reader.headings);
  return valid;
}
