/* The types that this module registers. */
#pragma once

#include "qcore.h"

G_DECLARE_FINAL_TYPE(TflImporter, tfl_importer, TFL, IMPORTER, QcImporter)
G_DECLARE_FINAL_TYPE(TflExporter, tfl_exporter, TFL, EXPORTER, QcExporter)
G_DECLARE_FINAL_TYPE(TflSsdDecoder, tfl_ssd_decoder, TFL, SSD_DECODER, QcTensorDecoder)
