import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.BackOff;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.util.backoff.FixedBackOff;

/** Two listeners, one with each of Spring's dead-letter writers, that fail until a file exists. */
@EnableKafka
@Configuration(proxyBeanMethods = false)
public class SpringListener {
    public static void main(String[] arguments) throws InterruptedException {
        new AnnotationConfigApplicationContext(SpringListener.class);
        Thread.currentThread().join();
    }

    @KafkaListener(topics = "${plain}", groupId = "${plain}")
    void plain(ConsumerRecord<String, String> record) {
        handle(record);
    }

    @RetryableTopic(attempts = "2", backOff = @BackOff(delay = 100), autoCreateTopics = "false")
    @KafkaListener(topics = "${retried}", groupId = "${retried}")
    void retried(ConsumerRecord<String, String> record) {
        handle(record);
    }

    private static void handle(ConsumerRecord<String, String> record) {
        if (record.value().contains("poison")) {
            throw new IllegalArgumentException("amount of " + record.key() + " must be positive");
        }
        if (!Files.exists(Path.of(System.getProperty("mended")))) {
            var cause = new java.net.ConnectException("Connection refused for " + record.key());
            throw new RuntimeException("could not save", cause);
        }
        System.out.println("handled " + record.topic() + " " + record.key());
    }

    @Bean
    KafkaTemplate<String, String> kafkaTemplate() {
        Map<String, Object> settings = Map.of("bootstrap.servers", System.getProperty("brokers"));
        var text = new StringSerializer();
        return new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(settings, text, text));
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory(
            KafkaTemplate<String, String> template) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", System.getProperty("brokers"), "auto.offset.reset", "earliest");
        var text = new StringDeserializer();
        var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
        factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(settings, text, text));
        var recoverer = new DeadLetterPublishingRecoverer(template);
        factory.setCommonErrorHandler(new DefaultErrorHandler(recoverer, new FixedBackOff(0, 0)));
        return factory;
    }

    @Bean
    TaskScheduler scheduler() {
        return new ThreadPoolTaskScheduler();
    }
}
