import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** A NameNode and a DataNode in one process. The arguments are Hadoop's settings, as key=value. */
public class Hdfs {
  public static void main(String[] settings) throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true);
    Configuration configuration = new HdfsConfiguration();
    for (String setting : settings) {
      String[] pair = setting.split("=", 2);
      configuration.set(pair[0], pair[1]);
    }
    if (!new File(configuration.get("dfs.namenode.name.dir"), "current").exists()) NameNode.format(configuration);
    NameNode nameNode = NameNode.createNameNode(new String[0], configuration);
    DataNode.createDataNode(new String[0], configuration);
    nameNode.join();
  }
}
