/* The one table of options: spellings, the value's name (NULL for a switch), the commands that take
 * it, and its help. One spelling may mean different things to different commands. A value in
 * brackets is optional, and one with bars must be among those choices, where N is any number. A row
 * without help is a llama.cpp flag that is accepted and ignored: none of its values may change a
 * result or guard anything. */

#define BOOLEAN "on|off|true|false|enabled|disabled|1|0"
#define ENGINE "run serve "
#define MEASURE "perplexity imatrix "
#define COMPUTE ENGINE MEASURE "logits bench "
#define MODEL COMPUTE "tokenize template inspect "

/* The model */
{"-m --model", "PATH", MODEL, "a GGUF file, or a Hugging Face folder"},
{"-hf -hfr --hf-repo", "REPO[:QUANT]", MODEL "pull", "a model on huggingface.co, downloaded on first use"},
{"--verify", NULL, "pull", "check the cached files' checksums, and replace damaged ones"},
{"--chat-template", "NAME", ENGINE "template", "a format such as chatml, or Jinja text, in place of the model's template"},
{"--chat-template-file", "FILE", ENGINE "template", "a Jinja template in place of the model's own"},

/* Input and output */
{"-p --prompt", "TEXT", "run tokenize", "the text"},
{"-f --file", "FILE", "run", "a file that holds the text; repeatable"},
{"-f --file", "FILE", "tokenize", "a file that holds the text"},
{"-e --escape", NULL, "run", "expand \\n, \\t, \\xNN and the like in -p and -r (default with -no-cnv)"},
{"-o --output", "FILE", "logits convert", "the file to write"},
{"--request", "FILE", "template", "a chat-completions body, as JSON"},
{"--type --outtype", "TYPE", "convert", "f32, f16, bf16, q8_0, or auto: the checkpoint's (default)"},
{"-n --predict --n-predict", "N", ENGINE, "the most tokens in a reply (default: no limit)"},

/* Tokens */
{"--stdin", NULL, "tokenize", "read the text from standard input"},
{"--ids", NULL, "tokenize", "print only the ids, as [1, 2, 3]"},
{"--no-bos", NULL, "tokenize", "add no BOS or EOS token, even if the model asks for one"},
{"--no-parse-special", NULL, "tokenize", "treat the names of control tokens as plain text"},
{"-e --escape", NULL, "tokenize", "expand \\n, \\t, \\xNN and the like (default with -p)"},
{"--no-escape", NULL, "run tokenize", "leave \\n, \\t, \\xNN and the like as they are"},
{"--show-count", NULL, "tokenize", "end with the number of tokens"},
{"--log-disable", NULL, "tokenize", NULL},
{"--tokens", "FILE", "logits", "token ids, separated by white space, or as [1, 2, 3]"},

/* Measuring on a text */
{"-f --file", "FILE", MEASURE, "the text"},
{"-c --ctx-size", "N", MEASURE, "tokens in a chunk (default: 512)"},
{"--chunks", "N", MEASURE, "the most chunks to compute (default: all)"},
{"--vs", "PATH", "perplexity", "compare with this model, the base"},
{"--kl-divergence-base --save-all-logits", "FILE", "perplexity", "where a base's predictions are saved"},
{"--kl-divergence", NULL, "perplexity", "compare with that file, rather than write it"},
{"-o --output --output-file", "FILE", "imatrix", "the file to write (default: imatrix.gguf)"},
{"--in-file", "FILE", "imatrix", "an earlier importance matrix to add in; repeatable"},
{"--from-chunk --chunk", "N", "imatrix", "skip the first N chunks"},
{"--parse-special", NULL, "imatrix", "turn the names of control tokens into those tokens"},
{"--process-output", NULL, "imatrix", "measure the output head too"},
{"--no-ppl", NULL, "imatrix", "save time by not computing the perplexity"},
{"-ofreq --output-frequency", "N", "imatrix", NULL},
{"--output-format", "[gguf]", "imatrix", NULL},
{"--no-warmup", NULL, MEASURE, NULL},

/* Splitting */
{"--split-max-tensors", "N", "split", "the most tensors in a part (default: 128)"},
{"--split-max-size", "SIZE", "split", "the most bytes of tensors in a part, as 48G or 500M (decimal)"},
{"--no-tensor-first-split", NULL, "split", "put only the metadata in the first part"},
{"--split", NULL, "split", "write OUT-00001-of-0000N.gguf and so on (default)"},
{"--merge", NULL, "split", "join the parts that IN is one of, as OUT"},
{"--dry-run", NULL, "split", "list the files, but write nothing"},

/* Inspecting */
{"--metadata", NULL, "inspect", "also list the keys and their values"},
{"--tensors", NULL, "inspect", "also list the tensors"},
{"--plan", NULL, "inspect", "also show where each part would go, and the memory and context that result"},
{"--ops", NULL, "inspect", "also list the ops that compute a token"},
{"--verify", NULL, "inspect", "read every weight, and fail if any is damaged"},
{"--json", NULL, "inspect", "print JSON, with nothing shortened"},
{"-c --ctx-size", "N", "inspect", "the context to reckon memory for (default: the model's)"},
{"-ctk --cache-type-k", "TYPE", "inspect", "type of cached keys (default: f16)"},
{"-ctv --cache-type-v", "TYPE", "inspect", "type of cached values (default: f16)"},
{"-ub --ubatch-size", "N", "inspect", "tokens computed at once (default: 512, or more for experts on GPUs or on disk)"},
{"-t --threads", "N", "inspect", "threads (default: one per usable core)"},
{"--memory", "SIZE", "inspect", "the memory that it should fit in (default: what is free)"},

/* Quantizing */
{"--imatrix", "FILE", "quantize", "an importance matrix, from `cria imatrix` or llama-imatrix"},
{"--target-size", "SIZE", "quantize", "in place of a recipe: the best mix of types within, say, 60G"},
{"--tensor-type", "PATTERN=TYPE", "quantize", "the type of the tensors that a regular expression finds; repeatable"},
{"--output-tensor-type", "TYPE", "quantize", "the type of the output matrix"},
{"--token-embedding-type", "TYPE", "quantize", "the type of the embedding table"},
{"--leave-output-tensor", NULL, "quantize", "leave output.weight as it is"},
{"--pure", NULL, "quantize", "give every matrix the recipe's main type"},
{"--allow-requantize", NULL, "quantize", "quantize tensors that are already quantized, which costs quality"},
{"--dry-run", NULL, "quantize", "print each tensor's type and the file's size, and write nothing"},
{"--max-buffer-size", "N", "quantize", NULL},

/* Timing */
{"-p --n-prompt", "LIST", "bench", "prompt lengths, as 4,512 or 1-8*2 or 0-64+16 (default: 512)"},
{"-n --n-gen", "LIST", "bench", "tokens to generate (default: 128)"},
{"-pg", "P,N", "bench", "also time a prompt of P tokens and N after it; repeatable"},
{"-d --n-depth", "LIST", "bench", "tokens already in the context (default: 0)"},
{"-r --repetitions", "N", "bench", "repeats of each test (default: 5)"},
{"-o --output", "FORMAT", "bench", "md (default), csv, json, jsonl or sql"},
{"--no-warmup", NULL, "bench", "skip the untimed first run of each test"},
{"--profile", NULL, "bench", "also print where the time went, to stderr"},
{"--trace", "FILE", "bench", "write each op of one more run of each test as a Chrome trace"},
{"--vs", "COMMAND", "bench", "compare with another build of cria, or with llama-bench"},
{"--plot", "FILE", "bench", "draw speed against depth, as SVG"},
{"--progress", NULL, "bench", NULL},

/* The server */
{"--host", "ADDRESS", "serve", "where to listen (default: 127.0.0.1)"},
{"--port", "N", "serve", "the port; 0 picks a free one (default: 8080)"},
{"-a --alias", "NAME", "serve", "the model's id in the APIs (default: its file's name)"},
{"--api-key", "KEY", "serve", "admit only clients that send this; commas separate several"},
{"--api-key-file", "FILE", "serve", "a file of such keys, one on each line"},
{"--allow-origin", "URL", "serve", "a site whose pages may call the server; repeatable"},
{"--pooling", "last|mean", "serve", "how an embedding sums up its text (default: the model's, or last)"},
{"--sse-ping-interval", "SECONDS", "serve", "the longest silence in a stream (default: 5)"},
{"--webui --ui", NULL, "serve", "serve the chat page (default)"},
{"--no-webui --no-ui", NULL, "serve", "serve only the APIs"},
{"--cache-prompt", NULL, "serve", "keep computed prompts for later requests (default)"},
{"--no-cache-prompt", NULL, "serve", "keep them only for requests that ask"},
{"--metrics --slots --embedding --embeddings -v --verbose --props", NULL, "serve", NULL},
{"-to --timeout --threads-http -sps --slot-prompt-similarity --sleep-idle-seconds", "N", "serve", NULL},
{"--slot-save-path", "TEXT", "serve", NULL},

/* Chat */
{"-sys --system-prompt", "TEXT", "run", "the system message"},
{"-sysf --system-prompt-file", "FILE", "run", "a file that holds the system message; repeatable"},
{"-no-cnv --no-conversation", NULL, "run", "continue the text as it is, with no chat template"},
{"-cnv --conversation -i --interactive", NULL, "run", "stay in the chat after answering -p or -f"},
{"-st --single-turn", NULL, "run", "leave the chat after one reply"},
{"--no-history", NULL, "run", "neither recall nor save typed messages across chats"},
{"--chat-template-kwargs", "JSON", ENGINE, "variables for the chat template; repeatable"},
{"-rea --reasoning", "on|off|auto", ENGINE, "whether the model thinks first (default: auto)"},
{"--reasoning-effort", "LEVEL", ENGINE, "how hard it thinks, such as low or high"},
{"--reasoning-budget", "N", ENGINE, "the most tokens of thinking (default: no limit)"},
{"--reasoning-preserve", NULL, ENGINE, "keep earlier turns' thinking in the prompt, if the template can"},
{"--no-reasoning-preserve", NULL, ENGINE, "drop it, if the template can"},
{"--parse-markers", NULL, ENGINE, "let marker text in messages become control tokens"},
{"-v --verbose", NULL, "run", "log the memory budget and each cache miss"},
{"--no-display-prompt --simple-io -mli --multiline-input --prompt-cache-all", NULL, "run", NULL},
{"-co --color", "[on|off|auto]", "run", NULL},

/* Sampling. A model's own recommendations replace the defaults given here. */
{"--temp --temperature", "X", ENGINE, "temperature; 0 is greedy (default: the model's, or 0.8)"},
{"--top-k", "N", ENGINE, "keep the N likeliest; 0 is all (default: the model's, or 40)"},
{"--top-p", "X", ENGINE, "keep this much probability (default: the model's, or 0.95)"},
{"--min-p", "X", ENGINE, "drop what is below X times the best (default: the model's, or 0.05)"},
{"--repeat-penalty", "X", ENGINE, "divides repeated tokens' logits (default: the model's, or 1)"},
{"--presence-penalty", "X", ENGINE, "taken from a repeated token's logit once"},
{"--frequency-penalty", "X", ENGINE, "taken from it for each repetition"},
{"--repeat-last-n", "N", ENGINE, "tokens that the penalties look back over; -1 is all (default: 64)"},
{"-l --logit-bias", "ID+X", ENGINE, "change a token's logit, as 15043+1 or 15043-inf; repeatable"},
{"--ignore-eos", NULL, ENGINE, "never let the model end its reply"},
{"-s --seed", "N", ENGINE, "makes replies reproducible (default: random)"},
{"-r --stop --reverse-prompt", "TEXT", ENGINE, "end the reply before this text; repeatable"},

/* Constraints */
{"--grammar", "GBNF", ENGINE, "a grammar that the answer must match"},
{"--grammar-file", "FILE", ENGINE, "a file that holds the grammar"},
{"-j --json-schema", "JSON", ENGINE, "a JSON schema that the answer must satisfy; {} is any JSON"},
{"-jf --json-schema-file", "FILE", ENGINE, "a file that holds the schema"},

/* Speculation, which changes no token. */
{"--spec-type", "LIST", ENGINE "inspect", "none, ngram, draft-mtp, draft-simple (default: all that apply)"},
{"-md --spec-draft-model --model-draft", "PATH", ENGINE "inspect", "a file of MTP heads, or a small model of the same family"},
{"-hfd -hfrd --spec-draft-hf --hf-repo-draft", "REPO", ENGINE "inspect", "a draft model from the hub"},
{"--spec-draft-n-max --draft-max --draft --draft-n", "N", ENGINE, "the longest draft (default: 31)"},
{"--spec-draft-n-min --draft-min --draft-n-min", "N", ENGINE, "draft this many even if it does not pay (default: 0)"},
{"--spec-draft-p-min --draft-p-min", "X", ENGINE, "end a draft before a less likely token (default: 0)"},
{"--spec-default --spec-draft-backend-sampling", NULL, ENGINE, NULL},
{"--spec-draft-p-split --draft-p-split --spec-draft-n-ubatch", "N", ENGINE, NULL},
{"--spec-draft-threads -td --threads-draft --spec-draft-threads-batch -tbd --threads-batch-draft", "N", ENGINE, NULL},
{"--spec-draft-type-k -ctkd --cache-type-k-draft --spec-draft-type-v -ctvd --cache-type-v-draft",
 "f32|f16|bf16|q8_0|q6_0|q5_1|q5_0|q4_1|q4_0|iq4_nl", ENGINE, NULL},
{"--spec-draft-ngl -ngld --gpu-layers-draft --n-gpu-layers-draft", "N|all|auto", ENGINE, NULL},
{"--spec-draft-device -devd --device-draft --spec-draft-override-tensor -otd --override-tensor-draft", "TEXT", ENGINE, NULL},
{"--spec-draft-n-cpu-moe --spec-draft-ncmoe -ncmoed --n-cpu-moe-draft", "N", ENGINE, NULL},
{"--spec-draft-cpu-moe -cmoed --cpu-moe-draft", NULL, ENGINE, NULL},
{"--spec-draft-cpu-mask --spec-draft-cpu-range --spec-draft-cpu-mask-batch --spec-draft-cpu-range-batch", "MASK", ENGINE, NULL},
{"--spec-draft-cpu-strict --spec-draft-prio --spec-draft-poll", "N", ENGINE, NULL},
{"--spec-draft-cpu-strict-batch --spec-draft-prio-batch --spec-draft-poll-batch", "N", ENGINE, NULL},
{"--spec-draft-sampling", "greedy|probabilistic", ENGINE, NULL},
{"--spec-ngram-mod-n-min --spec-ngram-mod-n-max --spec-ngram-mod-n-match", "N", ENGINE, NULL},
{"--spec-ngram-size-n --spec-ngram-size-m --spec-ngram-min-hits", "N", ENGINE, NULL},
{"--spec-ngram-simple-size-n --spec-ngram-simple-size-m --spec-ngram-simple-min-hits", "N", ENGINE, NULL},
{"--spec-ngram-map-k4v-size-n --spec-ngram-map-k4v-size-m --spec-ngram-map-k4v-min-hits", "N", ENGINE, NULL},
{"--spec-ngram-map-k-size-n --spec-ngram-map-k-size-m --spec-ngram-map-k-min-hits", "N", ENGINE, NULL},

/* The disk cache */
{"--cache-dir", "FOLDER", ENGINE, "keep computed prompts here (serve's default: ~/.cache/cria/state)"},
{"--cache-dir-size", "SIZE", ENGINE, "the most that it may hold (default: 10G)"},
{"--no-disk-cache", NULL, ENGINE, "neither read nor write that folder"},
{"--prompt-cache", "FILE", "run", "resume from the prompt saved in this file, and save the new one"},
{"--prompt-cache-ro", NULL, "run", "resume from that file, but leave it as it is"},

/* GPUs */
{"--list-devices", NULL, COMPUTE "selftest", "print the GPUs, and exit"},
{"-dev --device", "LIST", COMPUTE "inspect selftest", "GPUs to use, as CUDA0,CUDA1, ROCm0, Vulkan0 or OpenVINO.NPU; or none (default: the best)"},
{"--arithmetic", "device|portable", COMPUTE "inspect selftest", "portable makes a GPU give the CPU's bits, more slowly (default: device)"},
{"-ngl --gpu-layers --n-gpu-layers", "N|all|auto", COMPUTE "inspect", "layers on GPUs (default: what fits)"},
{"-mg --main-gpu", "N", COMPUTE "inspect", "with -sm none, the one GPU to use (default: 0)"},
{"-cmoe --cpu-moe", NULL, COMPUTE "inspect", "keep all experts in RAM"},
{"-ncmoe --n-cpu-moe", "N", COMPUTE "inspect", "keep the experts of the first N layers in RAM"},
{"-ot --override-tensor", "PATTERN=DEVICE", COMPUTE "inspect", "place the tensors that match, as exps=CPU; repeatable"},
{"--openvino-dir", "FOLDER", COMPUTE "inspect selftest", "where OpenVINO's libraries are (default: the loader's path)"},
{"--openvino-weights", "file|4bit", COMPUTE "inspect selftest", "4bit requantizes for OpenVINO: smaller on an NPU, but less accurate (default: file)"},

/* The machine */
{"-t --threads", "N", COMPUTE "quantize", "threads (default: one per usable core)"},
{"-ub --ubatch-size", "N", COMPUTE, "tokens computed at once (default: 512, or more for experts on GPUs or on disk)"},
{"-b --batch-size", "N", COMPUTE "inspect", "an upper bound on -ub"},
{"-c --ctx-size", "N", ENGINE "logits", "context in tokens (default: the model's, if it fits)"},
{"-ctk --cache-type-k", "TYPE", COMPUTE, "type of cached keys (default: f16)"},
{"-ctv --cache-type-v", "TYPE", COMPUTE, "type of cached values (default: f16)"},
{"--memory", "SIZE", COMPUTE, "bound on all memory, as 12G or 800M (default: what is free)"},
{"--isa", "NAME", COMPUTE, "force a lower instruction set, such as scalar or avx2"},
{"--repack", NULL, COMPUTE "inspect", "lay the weights out for speed, if they fit in memory (default)"},
{"-nr --no-repack", NULL, COMPUTE "inspect", "use the weights in place, from the file"},

/* Several machines, under mpirun */
{"-sm --split-mode", "layer|tensor|row|none", COMPUTE "inspect", "what GPUs or mpirun's ranks divide (default: layer)"},
{"-ts --tensor-split", "LIST", COMPUTE "inspect", "each GPU's or rank's share, as 3,1 (default: by speed, within memory)"},

/* llama.cpp's tuning */
{"-tb --threads-batch", "N", COMPUTE "inspect", NULL},
{"-fa --flash-attn", "[" BOOLEAN "|auto]", COMPUTE "inspect", NULL},
{"-fit --fit", "[" BOOLEAN "]", COMPUTE "inspect", NULL},
{"-fitt --fit-target", "N", COMPUTE "inspect", NULL},
{"-fitc --fit-ctx", "N", COMPUTE "inspect", NULL},
{"-nkvo --no-kv-offload", "[" BOOLEAN "]", COMPUTE "inspect", NULL},
{"-mmp --mmap --no-mmap --mlock", "[" BOOLEAN "]", COMPUTE "inspect", NULL},
{"-dio --direct-io", "[" BOOLEAN "]", COMPUTE "inspect", NULL},
{"-lm --load-mode", "auto|none|mmap|mlock|mmap+mlock|dio", COMPUTE "inspect", NULL},
{"-lzm --lazy-mode", "on|off|auto", COMPUTE "inspect", NULL},
{"--numa", "distribute|isolate|numactl", COMPUTE "inspect", NULL},
{"-C --cpu-mask -Cr --cpu-range -Cb --cpu-mask-batch -Crb --cpu-range-batch", "MASK", COMPUTE "inspect", NULL},
{"--cpu-strict --poll --prio --cpu-strict-batch --poll-batch --prio-batch", "N", COMPUTE "inspect", NULL},
{"--moe-cache-mib", "N", COMPUTE "inspect", NULL},
{"--no-host -nopo --no-op-offload", "[" BOOLEAN "]", COMPUTE "inspect", NULL},
{"-np --parallel", "N", ENGINE "inspect", NULL},
{"-kvu --kv-unified -no-kvu --no-kv-unified -cb --cont-batching -nocb --no-cont-batching", NULL, ENGINE, NULL},
{"-cram --cache-ram --cache-reuse --keep", "N", ENGINE, NULL},
{"-ctxcp --ctx-checkpoints --swa-checkpoints", "N", ENGINE, NULL},
{"-cpent --checkpoint-every-n-tokens -cms --checkpoint-min-step", "N", ENGINE, NULL},
{"--jinja --warmup --no-warmup --swa-full --context-shift --no-context-shift", NULL, ENGINE "inspect", NULL},
{"--no-mmproj --no-mmproj-offload", NULL, ENGINE, NULL},
{"-mm --mmproj", "FILE", ENGINE, NULL},
{"--reasoning-format", "auto|deepseek", ENGINE, NULL},
{"--log-disable --log-prefix --log-timestamps --perf --no-perf", NULL, ENGINE, NULL},
{"-lv --verbosity --log-verbosity", "N", ENGINE, NULL},
{"--log-colors", "[on|off|auto]", ENGINE, NULL},

/* ik_llama.cpp's tuning */
{"-rtr --run-time-repack -fmoe --fused-moe -no-fmoe --no-fused-moe", "[0|1]", COMPUTE "inspect", NULL},
{"-mla --mla-use -amb --attention-max-batch --fit-margin", "N", COMPUTE "inspect", NULL},
{"-ser --smart-expert-reduction", "N", COMPUTE "inspect", NULL}, /* An approximation: we use every expert. */
