#include <errno.h>
#include <stdio.h>

#include "qc-commands.h"
#include "qc-job.h"
#include "qc-process.h"

#define FEEDS (QC_OPTIONS_PIPELINE | QC_OPTIONS_DATA | QC_OPTIONS_PREPROCESS | QC_OPTIONS_BACKEND)
#define EXPORTS (QC_OPTIONS_OUTPUT | QC_OPTIONS_FORMAT | QC_OPTIONS_DECODER)

typedef struct {
  const char *name, *usage, *purpose;
  QcCommandFunc *run;
  QcOptionGroups groups;
} Command;

static const Command commands[] = {
    {"quantize", "MODEL DATA -o OUT.onnx", "Calibrate on DATA, and write an int8 model",
     qc_command_quantize, FEEDS | EXPORTS | QC_OPTIONS_CALIBRATION | QC_OPTIONS_QUANTIZER},
    {"calibrate", "MODEL DATA -o FILE.qcal", "Save statistics, for 'quantize --calibration'",
     qc_command_calibrate, FEEDS | QC_OPTIONS_OUTPUT | QC_OPTIONS_CALIBRATION},
    {"run", "MODEL DATA... [-o FOLDER]",
     "Print what the model sees, or write its outputs as .npy files", qc_command_run,
     FEEDS | QC_OPTIONS_OUTPUT | QC_OPTIONS_RESULTS | QC_OPTIONS_DECODER | QC_OPTIONS_BATCH},
    {"eval", "MODEL DATA [--reference FLOAT]",
     "Measure top-1, mAP or mIoU, and the agreement with a reference", qc_command_eval,
     FEEDS | QC_OPTIONS_EVAL | QC_OPTIONS_DECODER | QC_OPTIONS_BATCH},
    {"analyze", "FLOAT QUANTIZED DATA [-o REPORT.html]", "Show which layers lose the accuracy",
     qc_command_analyze, FEEDS | QC_OPTIONS_OUTPUT | QC_OPTIONS_ANALYSIS | QC_OPTIONS_DECODER},
    {"analyze-dumps", "-s SCALES -n FOLDER -q FOLDER", "Compare tensors that MNN's tools dumped",
     qc_command_analyze_dumps, QC_OPTIONS_DUMPS},
    {"preprocess", "MODEL DATA -o FILE.npy", "Write the tensors that the model would be fed",
     qc_command_preprocess, FEEDS | QC_OPTIONS_OUTPUT},
    {"convert", "MODEL -o OUT.onnx", "Optimise and export, without quantizing", qc_command_convert,
     QC_OPTIONS_PIPELINE | QC_OPTIONS_PREPROCESS | EXPORTS},
    {"opt", "--model_dir=FOLDER --optimize_out=NAME",
     "Write a model for Paddle-Lite, with the flags of its opt", qc_command_opt, QC_OPTIONS_OPT},
    {"inspect", "MODEL", "Show inputs, nodes, layouts, scales, and what runs in int8",
     qc_command_inspect, QC_OPTIONS_BACKEND},
    {"bench", "MODEL", "Measure the latency of one sample", qc_command_bench,
     QC_OPTIONS_BENCH | QC_OPTIONS_BACKEND | QC_OPTIONS_BATCH},
    {"list", "", "Show the platforms, methods, formats, decoders and backends", qc_command_list, 0},
};

static const char about_data[] = "DATA is a folder of images, a list file, images, Ultralytics' "
                                 "data.yaml, COCO's JSON, a video\n"
                                 "file or URI, or one .npy file for each input of the model.\n";

static void
print_overview(FILE *stream)
{
  fputs("Usage: qcore COMMAND MODEL [DATA] [OPTIONS]\n\n"
        "Quantizes vision networks after training, and runs them in int8.\n\n",
        stream);
  for (guint i = 0; i < G_N_ELEMENTS(commands); i++)
    fprintf(stream, "  %-14s %s\n", commands[i].name, commands[i].purpose);
  fprintf(stream, "\n%s'qcore COMMAND --help' lists a command's options.\n", about_data);
}

static gboolean
check_arguments(const Command *command, const QcOptions *options, GError **error)
{
  gboolean saved = qc_options_get(options, "calibration") != NULL;
  gboolean takes_data = command->groups & QC_OPTIONS_DATA && !saved;
  const char *weights_only = qc_options_get(options, "weights-only");
  gboolean needs_data = takes_data && (!weights_only || g_str_equal(weights_only, "none"));
  const char *output = qc_options_get(options, "output"), *missing = NULL;

  if (!options->model)
    missing = "MODEL";
  else if (needs_data && options->data->len == 0)
    missing = command->groups & QC_OPTIONS_CALIBRATION ? "DATA or --calibration" : "DATA";
  else if (output ? !*output : strstr(command->usage, " -o ") != NULL)
    missing = "the output";
  if (missing)
    return qc_misuse(error, "%s is missing; usage: qcore %s %s", missing, command->name,
                     command->usage);
  if (takes_data || options->data->len == 0)
    return TRUE;
  return qc_misuse(error, "'%s' is not expected: %s takes no DATA", (char *)options->data->pdata[0],
                   saved ? "--calibration" : command->name);
}

static QcModel *
load_model(const QcOptions *options, GError **error)
{
  g_autoptr(QcModel) model = qc_model_load(options->model, error);
  const char *outputs = qc_options_get(options, "outputs");

  return model && outputs ? qc_model_with_outputs(model, outputs, error) : g_steal_pointer(&model);
}

static gboolean
run_command(const Command *command, int argc, char **argv, GError **error)
{
  g_autoptr(QcOptions) options = qc_options_new(command->groups);

  if (!qc_options_parse(options, argc, argv, error))
    return FALSE;
  if (qc_options_get_flag(options, "help")) {
    printf("Usage: qcore %s %s%s[OPTIONS]\n\n%s.\n%s", command->name, command->usage,
           *command->usage ? " " : "", command->purpose,
           command->groups & QC_OPTIONS_DATA ? about_data : "");
    qc_options_print_help(options);
    return TRUE;
  }
  /* A usage starts with the model, if there is one. */
  gboolean takes_model = g_ascii_isupper(*command->usage);
  if (!takes_model && options->model)
    return qc_misuse(error, "'%s' is not expected: %s takes no arguments", options->model,
                     command->name);
  if (!takes_model)
    return command->run(options, NULL, error);
  if (!check_arguments(command, options, error))
    return FALSE;

  g_autoptr(QcModel) loaded = load_model(options, error);
  const char *shape = qc_options_get(options, "input-shape");
  if (!loaded)
    return FALSE;
  /* In a pipeline, the elements fix the shape. */
  if (!shape || command->groups & QC_OPTIONS_PIPELINE)
    return command->run(options, loaded, error);
  g_autoptr(QcModel) fixed = qc_model_with_input_shape(loaded, shape, error);
  return fixed && command->run(options, fixed, error);
}

static gboolean
dispatch(int argc, char **argv, GError **error)
{
  static const char *const help_words[] = {"--help", "-h", "help", NULL};

  if (g_strv_contains(help_words, argv[0])) {
    print_overview(stdout);
    return TRUE;
  }
  if (g_str_equal(argv[0], "--version"))
    return puts("qcore " QC_VERSION) != EOF;
  for (guint i = 0; i < G_N_ELEMENTS(commands); i++)
    if (g_str_equal(argv[0], commands[i].name))
      return run_command(&commands[i], argc, argv, error);
  return qc_misuse(error, "there is no command '%s'; see 'qcore --help'", argv[0]);
}

int
main(int argc, char **argv)
{
  g_autoptr(GError) error = NULL;

  qc_process_init();
  if (argc < 2) {
    print_overview(stderr);
    return QC_EXIT_MISUSE;
  }
  dispatch(argc - 1, argv + 1, &error);
  if ((fflush(stdout) != 0 || ferror(stdout)) && !error)
    error = g_error_new(QC_ERROR, QC_ERROR_FAILED, "standard output cannot be written: %s",
                        g_strerror(errno));
  if (!error)
    return EXIT_SUCCESS;
  qc_print_problem("error", error->message);
  if (error->domain == QC_SIGNAL_ERROR)
    return QC_EXIT_SIGNAL + error->code;
  return g_error_matches(error, QC_ERROR, QC_ERROR_INVALID_OPTION) ? QC_EXIT_MISUSE : EXIT_FAILURE;
}
