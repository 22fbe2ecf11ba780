/* The native method of Scenes.java. */
#if __has_include(<jni.h>) /* The test says where it is; the linter does not know. */
#include <jni.h>

static volatile int sink;

JNIEXPORT void JNICALL Java_Scenes_throughC(JNIEnv *env, jclass scenes)
{
	(*env)->CallStaticVoidMethod(env, scenes,
				     (*env)->GetStaticMethodID(env, scenes, "calledBack", "()V"));
	for (int i = 0; i < 20000; i++)
		sink++;
}
#endif
