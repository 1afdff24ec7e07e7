/* The vocabulary that AVX2 and AVX-512 spell alike. The including file defines the type Native,
 * and X86(name) as the intrinsic of its width. */
#pragma once

QC_INLINE Floats
min_floats(Floats a, Floats b)
{
  return X86(min_ps)(a, b);
}

QC_INLINE Floats
max_floats(Floats a, Floats b)
{
  return X86(max_ps)(a, b);
}

QC_INLINE Bytes
max_bytes(Bytes a, Bytes b)
{
  return (Bytes)X86(max_epu8)((Native)a, (Native)b);
}

QC_INLINE Floats
fused_multiply_add(Floats a, Floats b, Floats c)
{
  return X86(fmadd_ps)(a, b, c);
}

QC_INLINE Ints
round_floats(Floats x)
{
  return (Ints)X86(cvtps_epi32)(x);
}

QC_INLINE Shorts
pack_ints(Ints a, Ints b)
{
  return (Shorts)X86(packs_epi32)((Native)a, (Native)b);
}

QC_INLINE Bytes
pack_shorts(Shorts a, Shorts b)
{
  return (Bytes)X86(packus_epi16)((Native)a, (Native)b);
}

QC_INLINE Shorts
add_shorts(Shorts a, Shorts b)
{
  return (Shorts)X86(adds_epi16)((Native)a, (Native)b);
}

QC_INLINE Shorts
zip_bytes(Bytes a, Bytes b, gboolean high)
{
  return (Shorts)(high ? X86(unpackhi_epi8)((Native)a, (Native)b)
                       : X86(unpacklo_epi8)((Native)a, (Native)b));
}

QC_INLINE Ints
zip_shorts(Shorts a, Shorts b, gboolean high)
{
  return (Ints)(high ? X86(unpackhi_epi16)((Native)a, (Native)b)
                     : X86(unpacklo_epi16)((Native)a, (Native)b));
}

QC_INLINE Ints
zip_ints(Ints a, Ints b, gboolean high)
{
  return (Ints)(high ? X86(unpackhi_epi32)((Native)a, (Native)b)
                     : X86(unpacklo_epi32)((Native)a, (Native)b));
}

QC_INLINE Bytes
shuffle_bytes(Bytes x, Bytes indices)
{
  return (Bytes)X86(shuffle_epi8)((Native)x, (Native)indices);
}

QC_INLINE Shorts
clamp_shorts(Shorts x, gint16 low, gint16 high)
{
  return (Shorts)X86(min_epi16)(X86(max_epi16)((Native)x, X86(set1_epi16)(low)),
                                X86(set1_epi16)(high));
}

QC_INLINE Shorts
multiply_high(Shorts a, Shorts b)
{
  return (Shorts)X86(mulhi_epi16)((Native)a, (Native)b);
}

QC_INLINE Shorts
multiply_high_unsigned(Shorts a, Shorts b)
{
  return (Shorts)X86(mulhi_epu16)((Native)a, (Native)b);
}

QC_INLINE Shorts
multiply_fractions(Shorts a, Shorts b)
{
  return (Shorts)X86(mulhrs_epi16)((Native)a, (Native)b);
}
