package peer;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * A MiniCluster for ../compare-rest.js. Each line of input names a folder, and starts the twin of ../rest/job.ts there;
 * the answer is a line with the cluster's address and the job's id. The cluster ends with its input.
 */
public final class RestPeer {
    private static final int PARALLELISM = 2;

    public static void main(String[] args) throws Exception {
        Path workDir = Path.of(System.getProperty("java.io.tmpdir"));
        Configuration config = Settings.onLoopback(workDir);
        config.setString("execution.checkpointing.savepoint-dir", workDir.resolve("savepoints").toUri().toString());
        // Replies are cached for this long.
        config.setString("web.refresh-interval", "1ms");
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(config)
                .setCommonBindAddress(Settings.LOOPBACK)
                .setNumSlotsPerTaskManager(PARALLELISM)
                .build());
        cluster.start();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String folder = input.readLine(); folder != null; folder = input.readLine()) {
            Object id = cluster.submitJob(job(folder)).get().getJobID();
            System.out.println(cluster.getRestAddress().get() + " " + id);
        }
        // Closing the cluster would wait five minutes for results that nobody fetches.
        System.exit(0);
    }

    private static JobGraph job(String folder) {
        Configuration c = new Configuration();
        c.setString("pipeline.name", "counts");
        c.setString("execution.checkpointing.interval", "1h");
        c.setString("execution.checkpointing.min-pause", "1h");
        c.setString("execution.checkpointing.dir", Path.of(folder, "checkpoints").toUri().toString());
        c.setString("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
        c.setString("restart-strategy.type", "fixed-delay");
        c.setString("restart-strategy.fixed-delay.attempts", "2");
        c.setString("restart-strategy.fixed-delay.delay", "100ms");
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(c).setParallelism(PARALLELISM);
        env.fromSource(
                        new DataGeneratorSource<>(n -> n, Long.MAX_VALUE, RateLimiterStrategy.perSecond(50), Types.LONG),
                        WatermarkStrategy.noWatermarks(),
                        "numbers")
                .keyBy(n -> n % 10, Types.LONG)
                .reduce((last, n) -> {
                    while (Files.exists(Path.of(folder, "hold"))) {
                        Files.writeString(Path.of(folder, "held"), "");
                        Thread.sleep(10);
                    }
                    if (Files.deleteIfExists(Path.of(folder, "fail"))) {
                        throw new IllegalStateException("asked to fail");
                    }
                    return n;
                })
                .sinkTo(new DiscardingSink<>());
        return env.getStreamGraph().getJobGraph();
    }
}
