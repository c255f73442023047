"""Remove near duplicates with datatrove's default MinHash: FOLDER_OF_JSONL OUTPUT_FOLDER."""

import os
import sys

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

if __name__ == "__main__":
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    texts, out = sys.argv[1:]
    files, cores = len(os.listdir(texts)), len(os.sched_getaffinity(0))
    writer = JsonlWriter(f"{out}/kept", compression=None)
    stages = [
        ([JsonlReader(texts), minhash.MinhashDedupSignature(f"{out}/signatures")], files),
        ([minhash.MinhashDedupBuckets(f"{out}/signatures", f"{out}/buckets")], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(f"{out}/buckets", f"{out}/removed")], 1),
        ([JsonlReader(texts), minhash.MinhashDedupFilter(f"{out}/removed"), writer], files),
    ]
    for number, (steps, tasks) in enumerate(stages):
        LocalPipelineExecutor(steps, tasks, min(tasks, cores), f"{out}/logs{number}").run()
