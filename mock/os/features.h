// Chooses what the C library declares, so it comes before every system header.
#ifndef AMDF_MOCK_FEATURES_H_
#define AMDF_MOCK_FEATURES_H_

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _DARWIN_C_SOURCE
#define _DARWIN_C_SOURCE
#endif
// MSVC would otherwise warn about most of the standard's functions.
#ifndef _CRT_SECURE_NO_WARNINGS
#define _CRT_SECURE_NO_WARNINGS
#endif

#endif  // AMDF_MOCK_FEATURES_H_
