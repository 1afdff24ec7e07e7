#include "results/qc-prediction.h"

G_DEFINE_ENUM_TYPE(QcDecoder, qc_decoder, G_DEFINE_ENUM_VALUE(QC_DECODER_AUTO, "auto"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_CLASSES, "classes"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_BOXES, "boxes"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_YOLOV8, "yolov8"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_YOLOV5, "yolov5"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_YOLOX, "yolox"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_END2END, "end2end"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_DETR, "detr"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_YOLOV8_POSE, "yolov8-pose"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_YOLOV8_SEG, "yolov8-seg"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_YOLOV8_OBB, "yolov8-obb"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_MASK, "mask"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_EMBEDDING, "embedding"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_NONE, "none"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_DETECTIONS, "detections"))
