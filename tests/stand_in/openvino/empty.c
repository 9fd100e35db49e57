/* See CMakeLists.txt. */
typedef int nothing;
