package peer;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Executor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.plugin.PluginUtils;
import org.apache.flink.runtime.highavailability.HighAvailabilityServices;
import org.apache.flink.runtime.highavailability.HighAvailabilityServicesUtils;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.runtime.minicluster.RpcServiceSharing;
import org.apache.flink.runtime.rpc.AddressResolution;
import org.apache.flink.runtime.rpc.RpcSystem;
import org.apache.flink.runtime.taskexecutor.TaskExecutorResourceUtils;
import org.apache.flink.runtime.taskexecutor.TaskManagerRunner;

/** A TaskManager process with one slot for each subtask, and their JobManager in this process. */
public final class TaskManagers {
    private final List<Process> processes = new ArrayList<>();
    final MiniCluster cluster;

    /** What one process has done. Its clock is the machine's. */
    record Result(DigestSink.Tally tally, long firstRecordNanos, long cpuMillis, long peakRssMb) {}

    TaskManagers(Configuration given, int count) throws Exception {
        Configuration config = given.clone();
        try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getByName(Settings.LOOPBACK))) {
            config.setString("jobmanager.rpc.port", Integer.toString(free.getLocalPort()));
        }
        cluster = new JobManager(config);
        cluster.start();
        List<String> command = new ArrayList<>();
        command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.addAll(List.of("-cp", System.getProperty("java.class.path"), TaskManagers.class.getName()));
        config.toMap().forEach((key, value) -> command.addAll(List.of(key, value)));
        for (int i = 0; i < count; i++) {
            processes.add(new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start());
        }
        while (cluster.requestClusterOverview().get().getNumSlotsAvailable() < count) {
            if (!processes.stream().allMatch(Process::isAlive)) {
                throw new IllegalStateException("a TaskManager ended as it started");
            }
            Thread.sleep(100);
        }
    }

    /** Ends the processes. */
    List<Result> results() throws IOException {
        List<Result> results = new ArrayList<>();
        for (Process process : processes) {
            process.getOutputStream().close();
            long[] n = Arrays.stream(process.inputReader().readLine().split(" ")).mapToLong(Long::parseLong).toArray();
            results.add(new Result(new DigestSink.Tally((int) n[0], (int) n[1]), n[2], n[3], n[4]));
        }
        return results;
    }

    /** One TaskManager, with its settings as arguments. It reports and ends when its input does. */
    public static void main(String[] args) throws Exception {
        Configuration config = new Configuration();
        for (int a = 0; a < args.length; a += 2) {
            config.setString(args[a], args[a + 1]);
        }
        TaskExecutorResourceUtils.adjustForLocalExecution(config);
        new Thread(() -> {
            try {
                TaskManagerRunner.runTaskManager(config, PluginUtils.createPluginManagerFromRootFolder(config));
            } catch (Exception e) {
                e.printStackTrace();
            }
            Runtime.getRuntime().halt(1);
        }).start();
        System.in.read();
        DigestSink.Tally tally = DigestSink.total();
        Long rss = Peer.peakRssMb();
        System.out.printf(
                "%d %d %d %d %d%n",
                tally.digest(), tally.rows(), IndexSource.firstRecordNanos.get(), Peer.cpuMillis(), rss == null ? 0 : rss);
        Runtime.getRuntime().halt(0);
    }

    /** Found at a fixed address, as a standalone cluster's is. */
    private static final class JobManager extends MiniCluster {
        JobManager(Configuration config) {
            super(new MiniClusterConfiguration.Builder()
                    .setConfiguration(config)
                    .setCommonBindAddress(Settings.LOOPBACK)
                    .setRpcServiceSharing(RpcServiceSharing.DEDICATED)
                    .setNumTaskManagers(0)
                    .build());
        }

        @Override
        protected HighAvailabilityServices createHighAvailabilityServices(Configuration config, Executor executor)
                throws Exception {
            return HighAvailabilityServicesUtils.createHighAvailabilityServices(
                    config, executor, AddressResolution.NO_ADDRESS_RESOLUTION, RpcSystem.load(config), Throwable::printStackTrace);
        }
    }
}
