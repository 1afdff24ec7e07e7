/* QC_DEBUG_BUILD is 1 in a build without optimization or with a sanitizer, and otherwise 0. */
#pragma once

#if !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define QC_DEBUG_BUILD 1
#elif defined(__has_feature)
/* Clang does not define GCC's macros for sanitizers. */
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define QC_DEBUG_BUILD 1
#endif
#endif

#ifndef QC_DEBUG_BUILD
#define QC_DEBUG_BUILD 0
#endif
