# A script that makes GLSL of the kernels' records: cmake -DCC=... -DSOURCE=src -DOUTPUT=... -P this.
#
# Structs, enums and the macros named GPU_* keep their names. A struct NAME also gets NAME_at, which
# makes a read-only reference of an address. Unions are left out, so a struct that has one is short.
file(GLOB headers ${SOURCE}/backend/gpu/records/*.h ${SOURCE}/plan/function.h)
list(TRANSFORM headers PREPEND --include=)
execute_process(COMMAND ${CC} -E -P -dD -I${SOURCE} ${headers} -xc /dev/null
                OUTPUT_VARIABLE text RESULT_VARIABLE failed)
if(failed)
    message(FATAL_ERROR "Cannot preprocess the records.")
endif()

string(REGEX MATCHALL "#define GPU_[^\n]*\n" macros "${text}")
string(REGEX REPLACE "\n;" "\n" glsl "#define u32 uint\n#define u64 uint64_t\n${macros}")

# A semicolon would part CMake's lists, so @ stands for it until the end.
string(REGEX REPLACE "^.*typedef uint64_t u64;" "" text "${text}")
string(REGEX REPLACE "#[^\n]*|union {[^}]*}[^;]*;" "" text "${text}")
string(REGEX REPLACE "[ \n]+" " " text "${text}")
string(REPLACE ";" "@" text "${text}")
string(REGEX MATCHALL "(struct|enum) [a-z_0-9 ]*{[^}]*}" declarations "${text}")

foreach(declaration ${declarations})
    string(REGEX MATCH "^([a-z]+) ([a-z_0-9]*) ?{(.*)}" declaration "${declaration}")
    set(name ${CMAKE_MATCH_2})
    set(body ${CMAKE_MATCH_3})
    if(CMAKE_MATCH_1 STREQUAL "struct")
        string(APPEND glsl "struct ${name} {${body}}@\nREFERENCE ${name}_at {${body}}@\n")
        continue()
    endif()
    if(name)
        string(APPEND glsl "#define ${name} uint\n")
    endif()
    set(next 0)
    string(REGEX MATCHALL "[A-Z][^,]*" constants "${body}")
    foreach(constant ${constants})
        if(NOT constant MATCHES "=")
            string(APPEND constant " = ${next}")
        endif()
        string(REGEX REPLACE "^([A-Za-z_0-9]+) *= *(.*)" "const int \\1 = int(\\2)@\n" line "${constant}")
        string(APPEND glsl "${line}")
        set(next "${CMAKE_MATCH_1} + 1")
    endforeach()
endforeach()

string(REPLACE "@" ";" glsl "${glsl}")
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "${glsl}" @ONLY)
