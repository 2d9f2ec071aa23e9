// What C11 has no words for. Each is a hint that a compiler may lack without harm.
#ifndef AMDF_MOCK_COMPILER_H_
#define AMDF_MOCK_COMPILER_H_

// Has the compiler check the arguments from position `first` on against the format.
#if defined(__MINGW32__) && !defined(__clang__)
#define MOCK_PRINTF(position, first) __attribute__((format(gnu_printf, position, first)))
#elif defined(__GNUC__)
#define MOCK_PRINTF(position, first) __attribute__((format(printf, position, first)))
#else
#define MOCK_PRINTF(position, first)
#endif

#if defined(__GNUC__)
#define MOCK_NOINLINE __attribute__((noinline))
#define MOCK_NO_THREAD_SANITIZER __attribute__((no_sanitize("thread")))
#elif defined(_MSC_VER)
#define MOCK_NOINLINE __declspec(noinline)
#define MOCK_NO_THREAD_SANITIZER
#else
#define MOCK_NOINLINE
#define MOCK_NO_THREAD_SANITIZER
#endif

// Keeps a symbol visible where the others are hidden. Headers made from the ABI's facts do not.
#if defined(__GNUC__) && !defined(_WIN32)
#define MOCK_VISIBLE __attribute__((visibility("default")))
#else
#define MOCK_VISIBLE
#endif

#endif  // AMDF_MOCK_COMPILER_H_
