import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/** Prints each record that Connect's converter lets through. */
public class PrintingSink extends SinkConnector {
    public String version() { return "1"; }
    public void start(Map<String, String> settings) {}
    public void stop() {}
    public ConfigDef config() { return new ConfigDef(); }
    public Class<? extends Task> taskClass() { return Printer.class; }
    public List<Map<String, String>> taskConfigs(int tasks) { return List.of(Map.of()); }

    public static class Printer extends SinkTask {
        public String version() { return "1"; }
        public void start(Map<String, String> settings) {}
        public void stop() {}

        public void put(Collection<SinkRecord> records) {
            records.forEach(each -> System.out.println("handled " + each.topic() + " " + each.key()));
        }
    }
}
