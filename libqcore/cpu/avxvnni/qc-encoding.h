/* The tests also build these kernels with "evex", for processors that have VNNI only as part of
 * AVX-512. */
#pragma once

#ifndef ENCODING
#define ENCODING "vex"
#endif
