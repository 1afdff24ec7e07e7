/* Paddle 3's operators, as the ops of the older files. */
#pragma once

#include <glib.h>

#define PD_PIR_MAX_OPERANDS 5

/* Paddle 3 passes operands by position, and many that used to be attributes. A constant becomes
 * `attribute` if there is one. Anything else goes into `slot`, and is refused if there is none. */
typedef struct {
  const char *slot, *attribute;
} PdPirOperand;

typedef struct {
  const char *name;
  const char *type; /* NULL where it is the name */
  PdPirOperand operands[PD_PIR_MAX_OPERANDS];
  const char *output; /* the slot of the first result; NULL for Out */
  struct {
    const char *from, *to;
  } renamed[2]; /* attributes */
} PdPirOp;

/* NULL for an operator that is not supported. */
const PdPirOp *pd_pir_op_find(const char *name);
