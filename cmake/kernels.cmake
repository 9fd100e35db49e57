# Only the files of one instruction-set level get its compiler flags.
