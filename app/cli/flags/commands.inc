/* The subcommands, in the order of the help: name, operands, how many (least, most), summary.
 * Command NAME is the function cli_NAME, in command/NAME.c or in a folder of that name. */

CLI_COMMAND(run, "", 0, 0, "chat, or answer one prompt")
CLI_COMMAND(serve, "", 0, 0, "serve the OpenAI and Anthropic APIs, and a chat page")
CLI_COMMAND(tokenize, "", 0, 0, "print the tokens of a text")
CLI_COMMAND(template, "", 0, 0, "print the prompt that a chat request becomes")
CLI_COMMAND(convert, "FOLDER", 1, 1, "turn a Hugging Face folder into a GGUF file")
CLI_COMMAND(quantize, "IN [OUT] [RECIPE [THREADS]]", 1, 4, "make a model smaller, by a recipe such as Q4_K_M or to a size")
CLI_COMMAND(imatrix, "", 0, 0, "measure which inputs of each weight matter, for quantizing")
CLI_COMMAND(perplexity, "", 0, 0, "measure how well a model predicts a text, or matches another")
CLI_COMMAND(split, "IN OUT", 2, 2, "cut a GGUF file into parts, or with --merge join them")
CLI_COMMAND(inspect, "[MODEL]", 0, 1, "show what a GGUF file holds and needs, or check it for damage")
CLI_COMMAND(bench, "", 0, 0, "time prompts and generation; -m, -t, -ub, -ctk, -ctv, --isa take lists")
CLI_COMMAND(logits, "", 0, 0, "write the logits of every position as a NumPy file")
CLI_COMMAND(selftest, "[CASE...]", 0, 100, "check a GPU against the CPU")
CLI_COMMAND(pull, "[OWNER/NAME[:QUANT]]", 0, 1, "download a model from huggingface.co")
