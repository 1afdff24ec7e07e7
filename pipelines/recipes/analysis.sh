#!/bin/sh
# Reports which layers lose the accuracy. Images are preprocessed as the quantized model says.
# Usage: analysis.sh FLOAT QUANTIZED IMAGES REPORT.html
set -eu
float=$1 quantized=$2 images=$3 report=$4

exec gst-launch-1.0 qimagesrc location="$images" ! qimagedec ! qpreprocess \
  ! qanalyze reference="$float" model="$quantized" location="$report"
