# Run with -P: writes HEADER, which defines TRAINER_DIGEST as the digest of the file CODE.
file(MD5 ${CODE} digest)
file(WRITE ${HEADER} "#define TRAINER_DIGEST \"${digest}\"\n")
