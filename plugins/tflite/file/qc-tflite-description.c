#include "qc-tflite-description.h"

#include "qc-flatbuffer.h"

#define IDENTIFIER "M001"
#define N_CHANNELS 3

/* clang-format off */
enum { DESCRIPTION_SUBGRAPHS = 3, DESCRIPTION_PARSER_VERSION = 7 };
enum { SUBGRAPH_INPUTS = 2, SUBGRAPH_OUTPUTS };
enum { PORT_NAME, PORT_CONTENT = 3, PORT_STEPS };
enum { UNION_TAG, UNION_TABLE };
enum { IMAGE_COLOUR_SPACE };
enum { NORMALIZATION_MEAN, NORMALIZATION_STD };
enum { CONTENT_IS_IMAGE = 2, STEP_IS_NORMALIZATION = 1, COLOUR_SPACE_RGB = 1 };
/* clang-format on */

static gsize
find_first(QcFlat *flat, gsize table, guint slot)
{
  gsize count, list = qc_flat_list(flat, table, slot, 4, &count);

  return count > 0 ? qc_flat_item(flat, list, 0) : 0;
}

/* One number stands for all channels. */
static gboolean
read_channels(QcFlat *flat, gsize table, guint slot, float *numbers)
{
  gsize count, list = qc_flat_list(flat, table, slot, 4, &count);

  for (gsize i = 0; i < N_CHANNELS; i++)
    numbers[i] = tfl_word_to_float((gint32)qc_flat_read(flat, list + (count > 1 ? 4 * i : 0), 4));
  return count == 1 || count == N_CHANNELS;
}

gboolean
tfl_description_read(const TflFile *file, TflNormalization *normalization)
{
  GBytes *bytes = g_tree_lookup(file->metadata, TFL_KEY_DESCRIPTION);
  QcFlat flat = {0};

  if (!bytes)
    return FALSE;
  flat.data = g_bytes_get_data(bytes, &flat.size);
  gsize subgraph = find_first(&flat, qc_flat_root(&flat), DESCRIPTION_SUBGRAPHS);
  gsize step = find_first(&flat, find_first(&flat, subgraph, SUBGRAPH_INPUTS), PORT_STEPS);
  gsize options = qc_flat_child(&flat, step, UNION_TABLE);
  return qc_flat_number(&flat, step, UNION_TAG, 1) == STEP_IS_NORMALIZATION &&
         read_channels(&flat, options, NORMALIZATION_MEAN, normalization->mean) &&
         read_channels(&flat, options, NORMALIZATION_STD, normalization->std) && !flat.damaged;
}

/* A table that holds only a union. Returns the table inside that. */
static QcFlatTable
add_union(GByteArray *bytes, gsize pointer, guint tag, guint slots)
{
  QcFlatTable holder = qc_flat_add_table(bytes, pointer, QC_FLAT_SLOTS(UNION_TAG, UNION_TABLE));

  qc_flat_put(bytes, holder.fields[UNION_TAG], tag);
  return qc_flat_add_table(bytes, holder.fields[UNION_TABLE], slots);
}

static void
write_input(GByteArray *bytes, gsize pointer, const TflTensor *input,
            const TflNormalization *normalization)
{
  QcFlatTable port =
      qc_flat_add_table(bytes, pointer, 1 << PORT_NAME | QC_FLAT_SLOTS(PORT_CONTENT, PORT_STEPS));
  QcFlatTable image =
      add_union(bytes, port.fields[PORT_CONTENT], CONTENT_IS_IMAGE, 1 << IMAGE_COLOUR_SPACE);
  QcFlatTable step =
      add_union(bytes, qc_flat_add_vector(bytes, port.fields[PORT_STEPS], NULL, 4, 1),
                STEP_IS_NORMALIZATION, QC_FLAT_SLOTS(NORMALIZATION_MEAN, NORMALIZATION_STD));

  qc_flat_add_string(bytes, port.fields[PORT_NAME], input->name);
  qc_flat_put(bytes, image.fields[IMAGE_COLOUR_SPACE], COLOUR_SPACE_RGB);
  qc_flat_add_vector(bytes, step.fields[NORMALIZATION_MEAN], normalization->mean, 4, N_CHANNELS);
  qc_flat_add_vector(bytes, step.fields[NORMALIZATION_STD], normalization->std, 4, N_CHANNELS);
}

void
tfl_description_write(TflFile *file, const TflNormalization *normalization)
{
  GByteArray *bytes = qc_flat_new(IDENTIFIER);
  QcFlatTable root =
      qc_flat_add_table(bytes, 0, 1 << DESCRIPTION_SUBGRAPHS | 1 << DESCRIPTION_PARSER_VERSION);
  gsize subgraphs = qc_flat_add_vector(bytes, root.fields[DESCRIPTION_SUBGRAPHS], NULL, 4, 1);
  QcFlatTable subgraph =
      qc_flat_add_table(bytes, subgraphs, QC_FLAT_SLOTS(SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS));
  gsize inputs = qc_flat_add_vector(bytes, subgraph.fields[SUBGRAPH_INPUTS], NULL, 4, 1);
  gsize outputs =
      qc_flat_add_vector(bytes, subgraph.fields[SUBGRAPH_OUTPUTS], NULL, 4, file->outputs->len);

  qc_flat_add_string(bytes, root.fields[DESCRIPTION_PARSER_VERSION], "1.0.0");
  write_input(bytes, inputs, file->inputs->pdata[0], normalization);
  for (guint i = 0; i < file->outputs->len; i++) {
    QcFlatTable port = qc_flat_add_table(bytes, outputs + 4 * i, 1 << PORT_NAME);
    qc_flat_add_string(bytes, port.fields[PORT_NAME],
                       ((const TflTensor *)file->outputs->pdata[i])->name);
  }
  tfl_file_set_metadata(file, TFL_KEY_DESCRIPTION, g_byte_array_free_to_bytes(bytes));
}
